"""Turns whose caller brings the settings and runs the tools. They are in the shape of no API."""
