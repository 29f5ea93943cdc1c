"""An agent's process, and the lines that it reads and writes."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

import orjson

from respool import safe_json
from respool.agents.external.driver import AgentError, Launch
from respool.processes.tree import ProcessTree
from respool.safe_json import JsonObject
from respool.text import clean

log = logging.getLogger(__name__)

MAX_LINE_BYTES = 128 * 2**20

_LARGE_LINE_BYTES = 2**20
_STDERR_TAIL_BYTES = 2000


class Program:
    """An agent's running process. The end of its stderr is kept, to say why it exited."""

    def __init__(self, title: str, tree: ProcessTree) -> None:
        self.title = title
        self._tree = tree
        self._stderr_tail = b""
        self._watcher = asyncio.gather(self._keep_stderr(), self._end_with_command())

    @classmethod
    async def start(
        cls, title: str, launch: Launch, *arguments: str, variables: Mapping[str, str] | None = None
    ) -> Self:
        try:
            tree = await ProcessTree.spawn(
                [*launch.command, *arguments],
                cwd=launch.workspace,
                env={**launch.environment, **(variables or {})},
                stdin=True,
                merge_stderr=False,
                line_limit=MAX_LINE_BYTES,
                end_file=launch.end_file,
                sandbox=launch.sandbox,
            )
        except OSError as error:
            message = f"{title} cannot be started: {error.filename}: {error.strerror}."
            raise AgentError(message, code="agent_not_installed") from None
        launch.background.tree = tree
        return cls(title, tree)

    @property
    def is_alive(self) -> bool:
        return self._tree.is_alive

    async def send(self, message: JsonObject) -> None:
        """Write one line. To a program that has gone, this does nothing: reading from it says why it went."""
        if not self._tree.stdin.is_closing():
            self._tree.stdin.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
            with suppress(ConnectionError):
                await self._tree.stdin.drain()

    async def line(self) -> bytes:
        """The next line, which only LF ends. Raises `AgentError` once there can be no more."""
        try:
            line = await self._tree.stdout.readline()
        except ValueError:
            await self.end()
            message = f"{self.title} sent a line of more than {MAX_LINE_BYTES // 2**20} MiB."
            raise AgentError(message, code="agent_line_too_long") from None
        if not line:
            await self.end()
            raise await self.exit_error()
        return line

    async def receive(self) -> JsonObject:
        """The next line that is a JSON object. Its strings are not cleaned: a delta may hold half a character."""
        while True:
            line = await self.line()
            is_large = len(line) > _LARGE_LINE_BYTES
            message = await asyncio.to_thread(_object_in, line) if is_large else _object_in(line)
            if message is not None:
                return message
            log.debug("%s printed %d bytes that are no message", self.title, len(line))

    async def exit_error(self) -> AgentError:
        """Why the program ended. Waits until it and all that it started have gone."""
        await asyncio.shield(self._watcher)
        code = await self._tree.wait()
        how = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
        stderr_tail = clean(self._stderr_tail.decode(errors="replace")).strip()
        ending = f": {stderr_tail}" if stderr_tail else "."
        return AgentError(f"{self.title} {how}{ending}", code="agent_exited")

    async def end(self) -> None:
        await self._tree.end()

    async def _keep_stderr(self) -> None:
        while data := await self._tree.stderr.read(MAX_LINE_BYTES):
            self._stderr_tail = (self._stderr_tail + data)[-_STDERR_TAIL_BYTES:]

    async def _end_with_command(self) -> None:
        """Its tools would live on, and could hold its output open."""
        await self._tree.wait()
        await self._tree.end()


def _object_in(line: bytes) -> JsonObject | None:
    """A terminal's escape codes may come before it."""
    try:
        message = safe_json.loads_fragment(line[max(line.find(b'{"'), 0) :])
    except safe_json.BadJson:
        return None
    return message if isinstance(message, dict) else None
