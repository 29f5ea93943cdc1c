"""Respool beside other servers and stores that keep an agent's history."""
