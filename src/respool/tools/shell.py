"""The `shell` tool."""

import asyncio
import errno
import os
import shutil
import signal

from respool.processes.environment import child_environment
from respool.processes.tree import ProcessTree
from respool.safe_json import JsonObject
from respool.tools.base import Effect, Output, ToolError, object_schema
from respool.tools.scope import ToolContext


class Shell:
    name = "shell"
    description = (
        "Run a bash command in the workspace and return what it prints. Each call is a new shell with no input. "
        "End a command with & to leave it running, such as a server."
    )
    parameters = object_schema(
        {"command": {"type": "string", "minLength": 1}},
        {"timeout": {"type": "number", "minimum": 0.001, "description": "In seconds."}},
    )
    effect: Effect = "execute"

    def __init__(self, scope: ToolContext) -> None:
        self._scope = scope

    async def run(self, arguments: JsonObject, output: Output) -> None:
        limits = self._scope.settings.tools
        seconds = min(arguments.get("timeout", limits.shell_seconds), limits.max_shell_seconds)
        tree = await self._start(arguments["command"], output)
        try:
            async with asyncio.timeout(seconds):
                code = await tree.wait()
        except TimeoutError:
            await tree.end()
            raise ToolError(
                f"The command timed out after {seconds:g} s and was ended. Run it in the background, "
                f"or give a `timeout` of up to {limits.max_shell_seconds:g}."
            ) from None
        except asyncio.CancelledError:
            await tree.end()
            raise
        if code < 0:
            raise ToolError(f"The command was ended by signal {-code} ({signal.strsignal(-code)}).")
        if code > 0:
            raise ToolError(f"The command failed with exit code {code}.")
        if output.is_empty:
            output.write("(no output)")

    async def _start(self, command: str, output: Output) -> ProcessTree:
        scope = self._scope
        environment = child_environment(scope.settings, scope.environment())
        path = os.pathsep.join([environment.get("PATH", os.defpath), os.defpath])
        shell = await asyncio.to_thread(shutil.which, "bash", path=path) or "/bin/sh"
        try:
            return await scope.processes.spawn(
                [shell, "-c", "--", command],
                session_id=scope.session_id,
                run_id=scope.run_id,
                label=command,
                cwd=scope.workspace,
                env=environment,
                listener=output.write,
            )
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise ToolError("The command is too long. Write it to a file, and run that.") from None
            raise ToolError(f"The shell could not start in {scope.workspace}: {error.strerror}.") from None
