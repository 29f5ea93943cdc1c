"""Child processes that can always be ended, with all that they started.

This package knows nothing of tools or agents, and stores nothing: no process outlives the server.
"""
