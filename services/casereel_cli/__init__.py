"""The `casereel` command."""
