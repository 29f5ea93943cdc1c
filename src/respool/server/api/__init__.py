"""Respool's own API, under `/api`."""
