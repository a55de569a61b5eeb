"""From recordings to published results: plan, chunk task, executors and finishing a case."""
