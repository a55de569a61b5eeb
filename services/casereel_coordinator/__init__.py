"""Takes queued work and fans it out, on Ray or on this machine's cores."""
