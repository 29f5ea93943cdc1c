"""What the workspace tools of one run may reach."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from respool.config import Settings
from respool.history.runs import Notice
from respool.processes.environment import Variables
from respool.processes.registry import Processes
from respool.processes.sandbox.policy import Sandbox


@dataclass(frozen=True, slots=True)
class ToolContext:
    """The workspace and run that tools act in. `wrote` is awaited with a file's real path before it is changed."""

    workspace: Path
    settings: Settings
    processes: Processes
    session_id: int
    run_id: int
    wrote: Callable[[Path], Awaitable[None]]
    # Called in a thread, right before a write. It raises if the file is no longer what was approved.
    require_approved: Callable[[], None] = lambda: None
    environment: Callable[[], Variables] = lambda: os.environ
    sandbox: Sandbox | None = None
    may_leave_sandbox: bool = False  # for one command, if a person allows that
    warn: Callable[[Notice], Awaitable[None]] = lambda notice: asyncio.sleep(0)
