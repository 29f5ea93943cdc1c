"""The tools that a session with a workspace has."""

from respool.tools.base import Tool
from respool.tools.file_tools import Edit, Read, Write
from respool.tools.scope import ToolContext
from respool.tools.shell import Shell


def workspace_tools(scope: ToolContext) -> list[Tool]:
    return [Read(scope), Write(scope), Edit(scope), Shell(scope)]
