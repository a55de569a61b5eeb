"""What every layer shares: column types, the profile and its defaults, and errors."""
