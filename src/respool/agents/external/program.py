"""An agent's process, and the lines that it reads and writes."""

import asyncio
import logging
import signal
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Self

import orjson

from respool import safe_json
from respool.agents.external.confinement import Confinement
from respool.agents.external.driver import AgentError, Launch
from respool.agents.external.needs import Needs
from respool.processes.tree import ProcessTree
from respool.safe_json import JsonObject
from respool.tasks import uninterrupted
from respool.text import clean

log = logging.getLogger(__name__)

MAX_LINE_BYTES = 128 * 2**20

_LARGE_LINE_BYTES = 2**20
_STDERR_TAIL_BYTES = 2000


class Program:
    """An agent's running process. The end of its stderr is kept, to say why it exited."""

    def __init__(self, title: str, tree: ProcessTree, confinement: Confinement | None) -> None:
        self.title = title
        self.confinement = confinement
        self._tree = tree
        self._stderr_tail = b""
        self._watcher = asyncio.gather(self._keep_stderr(), self._end_with_command())

    @classmethod
    async def start(
        cls,
        title: str,
        launch: Launch,
        *arguments: str,
        needs: Callable[[], Needs],
        variables: Mapping[str, str] | None = None,
    ) -> Self:
        """`needs` is asked only if there is a sandbox, and may block."""
        environment = {**launch.environment, **(variables or {})}
        confinement = Confinement(launch.sandbox, environment) if launch.sandbox else None
        async with AsyncExitStack() as on_failure:
            try:
                if confinement:
                    on_failure.push_async_callback(lambda: uninterrupted(confinement.close()))
                    await uninterrupted(confinement.prepare(launch.command, needs, launch.hosts))
                tree = await _spawn(launch, arguments, environment, confinement)
            except OSError as error:
                message = f"{title} cannot be started: {error.filename}: {error.strerror}."
                raise AgentError(message, code="agent_not_installed") from None
            program = cls(title, tree, confinement)
            on_failure.push_async_callback(program.end)
            await program._open_gateway()
            on_failure.pop_all()
        launch.background.tree = tree
        return program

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
        has_met_limit = self._tree.exceeded or code == 128 + signal.SIGXFSZ
        if self.confinement and has_met_limit:
            cause = await self.confinement.cause(code, "", self._tree.exceeded)
            message = f"{self.title} ran into a limit of `tools.sandbox`: the sandbox {cause}."
            return AgentError(message, code="sandbox_limit")
        ending = f": {stderr_tail}" if stderr_tail else "."
        return AgentError(f"{self.title} {how}{ending}", code="agent_exited")

    async def end(self) -> None:
        try:
            await self._tree.end()
        finally:
            if self.confinement:
                await uninterrupted(self._watcher)

    async def _open_gateway(self) -> None:
        try:
            if self.confinement and self.confinement.gateway:
                await self.confinement.gateway.open()
        except ConnectionError:
            await self.end()
            raise await self.exit_error() from None
        except OSError as error:
            raise AgentError(f"{self.title}'s sandbox cannot be connected to its model: {error}.") from None

    async def _keep_stderr(self) -> None:
        while data := await self._tree.stderr.read(MAX_LINE_BYTES):
            self._stderr_tail = (self._stderr_tail + data)[-_STDERR_TAIL_BYTES:]

    async def _end_with_command(self) -> None:
        """Its tools would live on, and could hold its output open."""
        await self._tree.wait()
        await self._tree.end()
        if self.confinement:
            await self.confinement.close()


async def _spawn(
    launch: Launch, arguments: tuple[str, ...], environment: dict[str, str], confinement: Confinement | None
) -> ProcessTree:
    argv = [*launch.command, *arguments]
    gateway = confinement.gateway if confinement else None
    return await ProcessTree.spawn(
        gateway.command(argv) if gateway else argv,
        cwd=launch.workspace,
        env=confinement.environment if confinement else environment,
        stdin=True,
        merge_stderr=False,
        line_limit=MAX_LINE_BYTES,
        end_file=launch.end_file,
        sandbox=confinement.sandbox if confinement else None,
        inherited=[gateway.theirs.fileno()] if gateway else [],
    )


def _object_in(line: bytes) -> JsonObject | None:
    """A terminal's escape codes may come before it."""
    try:
        message = safe_json.loads_fragment(line[max(line.find(b'{"'), 0) :])
    except safe_json.BadJson:
        return None
    return message if isinstance(message, dict) else None
