"""Which files are which recordings, and which recordings make a case."""
