"""What every door shares: the guard, JSON, streams, errors, logs and metrics."""
