"""The only SQL, as functions that take a transaction. Which of them make up one is up to `sessions`."""
