"""The `shell` tool."""

import asyncio
import errno
import os
import shutil
import signal

from respool.history.runs import LEFT_SANDBOX, Notice
from respool.processes.environment import Variables, child_environment
from respool.processes.sandbox import blocked, git_guard
from respool.processes.sandbox.policy import Sandbox
from respool.processes.tree import ProcessTree
from respool.safe_json import JsonObject
from respool.tools.base import Effect, Output, ToolError, object_schema
from respool.tools.scope import ToolContext

OUTSIDE = "outside_sandbox"

_TAIL_BYTES = 8192
_ONLY_IN_A_SANDBOX = {
    OUTSIDE: {
        "type": "boolean",
        "description": "Only after the sandbox has blocked it. The user is asked first.",
    },
    "end_background": {
        "type": "boolean",
        "description": "First end what earlier commands left running, which `kill` cannot reach.",
    },
}


class CommandFailed(ToolError):
    """A command exited with a `code` other than 0."""

    def __init__(self, code: int) -> None:
        super().__init__(f"The command failed with exit code {code}.")
        self.code = code


class CommandTimedOut(ToolError):
    """A command was ended at its time limit."""


class Shell:
    name = "shell"
    effect: Effect = "execute"

    def __init__(self, scope: ToolContext) -> None:
        self._scope = scope
        self.description = (
            "Run a bash command in the workspace and return what it prints. Each call is a new shell with no input. "
            "End a command with & to leave it running, such as a server."
        )
        optional: JsonObject = {"timeout": {"type": "number", "minimum": 0.001, "description": "In seconds."}}
        if scope.sandbox:
            self.description += " It runs in a sandbox, and can write only to the workspace and $TMPDIR."
            self.description += " It has no network." if scope.sandbox.is_offline else ""
            optional |= _ONLY_IN_A_SANDBOX
            if not scope.may_leave_sandbox:
                del optional[OUTSIDE]
        self.parameters = object_schema({"command": {"type": "string", "minLength": 1}}, optional)

    async def run(self, arguments: JsonObject, output: Output) -> None:
        scope = self._scope
        limits = scope.settings.tools
        seconds = min(arguments.get("timeout", limits.shell_seconds), limits.max_shell_seconds)
        if arguments.get("end_background"):
            await scope.processes.end_session(scope.session_id)
        sandbox = scope.sandbox
        if arguments.get(OUTSIDE):
            sandbox = None
            await scope.warn(LEFT_SANDBOX)
        environment = child_environment(scope.settings, scope.environment())
        tree = await self._start(arguments["command"], environment, sandbox, output)
        try:
            async with asyncio.timeout(seconds):
                code = await tree.wait()
        except TimeoutError:
            await tree.end()
            raise CommandTimedOut(
                f"The command timed out after {seconds:g} s and was ended. Run it in the background, "
                f"or give a `timeout` of up to {limits.max_shell_seconds:g}."
            ) from None
        except asyncio.CancelledError:
            await tree.end()
            raise
        finally:
            if warning := await tree.git_warning():
                output.write(f"\n[{warning}]")
                await scope.warn(Notice(git_guard.WARNING, warning))
        if sandbox:
            await self._explain(sandbox, environment, code, tree, output)
        if code < 0:
            raise ToolError(f"The command was ended by signal {-code} ({signal.strsignal(-code)}).")
        if code > 0:
            raise CommandFailed(code)
        if output.is_empty:
            output.write("(no output)")

    async def _explain(
        self, sandbox: Sandbox, environment: Variables, code: int, tree: ProcessTree, output: Output
    ) -> None:
        """Tell the model and the person if the sandbox stood in the way."""
        if code == 0 and output.is_empty:
            return
        tail = output.tail(_TAIL_BYTES)
        cause = await asyncio.to_thread(blocked.cause, sandbox, environment, code, tail, tree.exceeded)
        if cause:
            advice = (
                f" If it has to run, call it again with `{OUTSIDE}`." if self._scope.may_leave_sandbox else ""
            )
            output.write(f"\n[The sandbox {cause}.{advice}]")
            await self._scope.warn(
                Notice("sandbox_blocked", f"A command ran into the sandbox, which {cause}.")
            )

    async def _start(
        self, command: str, environment: Variables, sandbox: Sandbox | None, output: Output
    ) -> ProcessTree:
        scope = self._scope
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
                sandbox=sandbox,
            )
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise ToolError("The command is too long. Write it to a file, and run that.") from None
            raise ToolError(f"The shell could not start in {scope.workspace}: {error.strerror}.") from None
