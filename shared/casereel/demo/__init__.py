"""A drawn operation with a known timeline, and a small pose model trained on such drawings."""
