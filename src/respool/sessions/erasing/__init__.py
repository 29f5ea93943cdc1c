"""Erasing an entry, a string or an end user, and what the deletions of the Responses API erase."""
