"""A schedule's check: the command whose exit status decides whether the model is called."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from respool.config import Settings
from respool.errors import InvalidRequest
from respool.history.parts import Text
from respool.history.sessions import Session
from respool.processes.registry import Processes
from respool.sessions.core.environments import Environments
from respool.sessions.core.sandboxes import Sandboxes
from respool.store.db.database import Database
from respool.store.folder import end_file
from respool.text import abridge
from respool.tools.base import Output, ToolError
from respool.tools.scope import ToolContext
from respool.tools.shell import CommandFailed, CommandTimedOut, Shell

MAX_OUTPUT_LENGTH = 16_000

# From this status on, it is the shell that speaks: of a command that it could not start, or that a signal ended.
_SHELLS_OWN = 126
_CAUSES = {126: "a program in it cannot be executed", 127: "a program in it was not found"}


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a check said. With the exit status 0, the model is called and is given `output`."""

    exit_status: int
    output: str = ""


@dataclass(frozen=True, slots=True)
class Checker:
    """Runs a check as the `shell` tool would, in a session's workspace, sandbox and environment."""

    settings: Settings
    sandboxes: Sandboxes
    environments: Environments

    async def run(self, db: Database, session: Session, command: str) -> Verdict:
        """Raises if the check cannot run. No process of it outlives this call."""
        assert session.workspace
        processes, output = Processes(end_file(self.settings.data)), Output()
        scope = ToolContext(
            Path(session.workspace),
            self.settings,
            processes,
            session.id,
            0,
            lambda path: asyncio.sleep(0),
            environment=partial(self.environments.of, session),
            sandbox=await self.sandboxes.of(db, session),
        )
        try:
            await Shell(scope).run({"command": command}, output)
        except CommandFailed as failure:
            if failure.code < _SHELLS_OWN:
                return Verdict(failure.code)
            cause = _CAUSES.get(failure.code, "it was ended")
            raise _cannot_run(f"It exited with {failure.code}: {cause}.") from None
        except CommandTimedOut:
            seconds = min(self.settings.tools.shell_seconds, self.settings.tools.max_shell_seconds)
            raise _cannot_run(f"It took more than {seconds:g} seconds, and was ended.") from None
        except ToolError as error:
            raise _cannot_run(str(error)) from None
        finally:
            await processes.close()
        parts = await asyncio.to_thread(output.parts)
        printed = "".join(part.text for part in parts if isinstance(part, Text))
        return Verdict(0, abridge(printed, MAX_OUTPUT_LENGTH))


def _cannot_run(cause: str) -> InvalidRequest:
    return InvalidRequest(f"The check failed. {cause}", param="check", code="check_failed")
