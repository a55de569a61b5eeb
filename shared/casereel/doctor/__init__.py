"""Whether a machine can do the job, and how much of it in a day."""
