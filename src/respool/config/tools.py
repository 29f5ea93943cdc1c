"""Settings for tools: the shell's limits, approval rules and MCP servers."""

from respool.config.base import Section


class ToolSettings(Section):
    pass


class McpServerSettings(Section):
    pass
