"""Will a phase model work at a hospital that it has not seen? Folds, comparisons and a report."""
