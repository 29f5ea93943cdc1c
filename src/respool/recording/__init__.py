"""The agents' side of recording: the hook program, and what `respool enable` adds to each agent's configuration.

What an event does to a session is up to the server.
"""
