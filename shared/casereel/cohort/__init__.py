"""Comparing cases: choosing them, grouping them, and statistics over them."""
