"""What survives many compactions: in Respool, in plain truncation, and in a plain rolling summary."""
