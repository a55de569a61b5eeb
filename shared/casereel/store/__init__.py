"""The store: objects that never change, and one catalog of all that does."""
