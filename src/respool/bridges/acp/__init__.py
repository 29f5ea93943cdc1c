"""Respool as an editor's agent, over the Agent Client Protocol. It keeps no history: the server does."""
