"""Watching a case: its video on one clock, the boxes over it, and clips to share."""
