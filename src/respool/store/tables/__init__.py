"""The queries: one module for each table, as functions that take a transaction."""
