"""The tools that a session with a workspace has."""

from respool.tools.base import Tool
from respool.tools.changing import Edit, Read, Write
from respool.tools.scope import Scope
from respool.tools.shell import Shell

__all__ = ["Scope", "workspace_tools"]


def workspace_tools(scope: Scope) -> list[Tool]:
    return [Read(scope), Write(scope), Edit(scope), Shell(scope)]
