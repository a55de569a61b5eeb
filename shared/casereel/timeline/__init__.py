"""From boxes to labels, bouts, swaps and metrics. Pure functions over arrays."""
