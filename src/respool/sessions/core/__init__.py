"""What all use cases stand on: access, lookups, locks, limits and workspaces. It starts and records no run."""
