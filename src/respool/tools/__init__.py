"""What an agent can do: the built-in tools, those of MCP servers, and the rules that say which need approval.

A tool neither asks for approval nor stores its result: the run loop does both.
"""
