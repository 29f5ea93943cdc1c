"""Clean-up: erasing what was deleted, and keeping the data folder within the limits that its operator set."""
