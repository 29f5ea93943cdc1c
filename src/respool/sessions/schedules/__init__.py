"""Input that is sent at set times."""
