"""Bridges: other programs' protocols, translated for a server that they reach through the Python client."""
