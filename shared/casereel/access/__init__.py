"""Who may do what, and what the service's log may say."""
