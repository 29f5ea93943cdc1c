"""A command and everything that it starts, held together by a supervisor."""

import asyncio
import errno
import marshal
import os
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from typing import IO, NamedTuple, Self

from respool.processes import open_files, supervisor
from respool.processes.sandbox import backend
from respool.processes.sandbox.git_guard import GitGuard
from respool.processes.sandbox.policy import Sandbox
from respool.tasks import uninterrupted
from respool.text import clean

_LARGEST_PIPE = 2**20


class ReadPipe(asyncio.ReadTransport):
    """Our end of a child's pipe, feeding `stream`. Unlike the loop's transports, it can be emptied at will.

    That is how we get all of a command's output while a background process still holds the pipe open.
    """

    def __init__(self, file: IO[bytes], line_limit: int) -> None:
        super().__init__()
        self._file = file
        self._loop = asyncio.get_running_loop()
        self.stream = asyncio.StreamReader(line_limit)
        self.stream.set_transport(self)
        os.set_blocking(file.fileno(), False)
        self.resume_reading()

    def pause_reading(self) -> None:
        if not self._file.closed:
            self._loop.remove_reader(self._file.fileno())

    def resume_reading(self) -> None:
        if not self._file.closed:
            self._loop.add_reader(self._file.fileno(), self._read, 2**16)

    def flush(self) -> None:
        """Move all that is in the pipe now into the stream."""
        self._read(_LARGEST_PIPE)

    def close(self) -> None:
        self.pause_reading()
        self._file.close()
        self.stream.feed_eof()

    def _read(self, size: int) -> None:
        data = None if self._file.closed else self._file.read(size)
        if data:
            self.stream.feed_data(data)
        elif data is not None:
            self.close()


class Descendant(NamedTuple):
    pid: int
    command: str


class ProcessTree:
    """A running command, with its descendants. A stream that was not asked for is empty, or for `stdin` missing."""

    pid: int  # the command's own, not the supervisor's
    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader

    _end_file: Path | None
    _sandbox: Sandbox | None
    _inherited: Sequence[int]
    _supervisor: Popen[bytes]
    _control: asyncio.StreamWriter
    _watcher: asyncio.Task[None]

    def __init__(self) -> None:
        self._pipes: list[ReadPipe] = []
        self._code = -signal.SIGKILL.value  # stands if the supervisor is killed before it can tell us
        self._exited = asyncio.Event()
        self._git_guard: GitGuard | None = None
        self.exceeded: str | None = None  # the limit of its sandbox for which it was ended

    @classmethod
    async def spawn(
        cls,
        argv: Sequence[str],
        *,
        cwd: Path | str | None,
        env: Mapping[str, str],
        stdin: bool = False,
        merge_stderr: bool = True,
        line_limit: int = 2**16,
        end_file: Path | None = None,
        sandbox: Sandbox | None = None,
        inherited: Sequence[int] = (),
    ) -> Self:
        """Start a command, or raise OSError. A cancelled call leaves nothing running.

        `line_limit` is the longest line that `readline` takes, and half of what a stream holds unread.
        `end_file` gets the time at which the command had to be ended, also if that is because we died.
        `inherited` are descriptors that the command gets.
        """
        tree = cls()
        tree._end_file, tree._sandbox, tree._inherited = end_file, sandbox, inherited
        starting = tree._start(list(argv), cwd, dict(env), stdin, merge_stderr, line_limit)
        try:
            await uninterrupted(starting)
        except asyncio.CancelledError:
            if hasattr(tree, "_watcher"):
                await tree.end()
            raise
        return tree

    @property
    def is_alive(self) -> bool:
        """Whether the command or any descendant still runs."""
        return not self._watcher.done()

    async def wait(self) -> int:
        """The command's exit code, or minus the signal that ended it. All it printed is in the streams."""
        await self._exited.wait()
        return self._code

    async def gone(self) -> None:
        await asyncio.shield(self._watcher)

    async def end(self) -> None:
        """End the command and all its descendants. A cancellation is passed on once that is done."""
        if self.is_alive:
            await uninterrupted(self._end())

    async def descendants(self) -> list[Descendant]:
        """What lives in the tree, the command included."""
        return await asyncio.to_thread(lambda: _describe(self._living()))

    async def git_warning(self) -> str | None:
        """Set aside what a sandboxed command has added to git's settings, and say so. Its end does the first too."""
        return await uninterrupted(asyncio.to_thread(self._git_guard.report)) if self._git_guard else None

    async def _start(
        self,
        argv: list[str],
        cwd: Path | str | None,
        env: dict[str, str],
        stdin: bool,
        merge_stderr: bool,
        line_limit: int,
    ) -> None:
        self._supervisor, control, command = await asyncio.to_thread(
            self._launch, argv, cwd, env, stdin, merge_stderr
        )
        self.stdout = self._read(self._supervisor.stdout, line_limit)
        self.stderr = self._read(self._supervisor.stderr, line_limit)
        if self._supervisor.stdin:
            self.stdin = await _writer_to(self._supervisor.stdin)
        reports, self._control = await asyncio.open_connection(sock=control)
        self._control.write(command)
        word, number = await _next_report(reports)
        if word != "started":
            await self._release()
            reason = os.strerror(number) if word else "its supervisor did not start"
            raise OSError(number, reason, argv[0])
        self.pid = number
        self._watcher = asyncio.create_task(self._watch(reports))

    def _launch(
        self, argv: list[str], cwd: Path | str | None, env: dict[str, str], stdin: bool, merge_stderr: bool
    ) -> tuple[Popen[bytes], socket.socket, bytes]:
        """Start the supervisor, from a thread: `Popen` can use vfork, where uvloop would copy page tables on the loop.

        Also returns the socket to it, and what to send there.
        """
        ours, theirs = socket.socketpair()
        with theirs, ExitStack() as passed_on, ExitStack() as on_failure:
            on_failure.enter_context(ours)
            descriptors, limits = [theirs.fileno(), *self._inherited], None
            if sandbox := self._sandbox:
                env = backend.prepare(sandbox, env)
                confined = backend.confine(sandbox, argv, env, Path(cwd or sandbox.workspace), passed_on)
                argv, descriptors = confined.argv, descriptors + confined.descriptors
                self._git_guard = GitGuard(sandbox.top)
                limits = sandbox.settings.max_memory_bytes, sandbox.settings.max_processes
            command = _encode_command(argv, env, limits)
            own_argv = [supervisor.__file__, str(theirs.fileno()), str(self._end_file or os.devnull)]
            process = Popen(
                [sys.executable, "-I", "-S", *own_argv],
                bufsize=0,
                stdin=PIPE if stdin else DEVNULL,
                stdout=PIPE,
                stderr=STDOUT if merge_stderr else PIPE,
                cwd=cwd,
                env=env,
                pass_fds=descriptors,
                start_new_session=True,
            )
            on_failure.pop_all()
        return process, ours, command

    def _read(self, file: IO[bytes] | None, line_limit: int) -> asyncio.StreamReader:
        if file is None:
            empty = asyncio.StreamReader()
            empty.feed_eof()
            return empty
        self._pipes.append(ReadPipe(file, line_limit))
        return self._pipes[-1].stream

    async def _watch(self, reports: asyncio.StreamReader) -> None:
        try:
            word, code = await _next_report(reports)
            if word == "exited":
                self._code = code
                self._flush()
                self._exited.set()
                word, _ = await _next_report(reports)
            if word:
                self.exceeded = word
                with suppress(ConnectionError):
                    await reports.read()
        finally:
            await self._release()
        if self._supervisor.returncode != 0:
            # Someone killed the supervisor. The command's process group is all that we can still find.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        if self._git_guard:
            await asyncio.to_thread(self._git_guard.check)

    def _flush(self) -> None:
        for pipe in self._pipes:
            pipe.flush()

    async def _release(self) -> None:
        self._control.close()
        self._flush()
        for pipe in self._pipes:
            pipe.close()
        if self._supervisor.stdin and not self.stdin.is_closing():
            self.stdin.transport.abort()
        self._exited.set()
        await asyncio.to_thread(self._supervisor.wait)

    async def _end(self) -> None:
        if not self._control.is_closing():
            with suppress(OSError):  # The supervisor has just exited.
                self._control.write_eof()
        self._supervisor.send_signal(signal.SIGCONT)
        await asyncio.wait([self._watcher], timeout=supervisor.DEADLINE_SECONDS + 1)
        if self.is_alive:
            await asyncio.to_thread(supervisor.end_all, self._living)
            self._supervisor.kill()
            await asyncio.wait([self._watcher], timeout=1)

    def _living(self) -> list[supervisor.Row]:
        if self._supervisor.returncode is not None:  # Its pid may be another's by now.
            return []
        rows = supervisor.descendants(self._supervisor.pid, None if supervisor.IS_LINUX else self.pid)
        return [row for row in rows if not row.is_zombie]


def _encode_command(argv: list[str], env: dict[str, str], limits: tuple[int, int] | None) -> bytes:
    """What the supervisor is to run. Python would change an environment that it merely passed on."""
    words = [os.fsencode(word) for word in argv]
    if not (words and words[0]) or any(b"\0" in word for word in words):
        raise OSError(errno.EINVAL, "the command is empty or holds a NUL")
    variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
    return marshal.dumps((words, variables, limits, open_files.INHERITED_LIMIT))


async def _next_report(reports: asyncio.StreamReader) -> tuple[str, int]:
    """The supervisor's next word and number. The word is empty once it has exited."""
    with suppress(ConnectionError):
        if line := await reports.readline():
            word, number = line.decode().split()
            return word, int(number)
    return "", 0


def _describe(rows: list[supervisor.Row]) -> list[Descendant]:
    import psutil

    found = []
    for row in rows:
        with suppress(psutil.Error):
            found.append(Descendant(row.pid, clean(" ".join(psutil.Process(row.pid).cmdline()))))
    return sorted(found)


async def _writer_to(file: IO[bytes]) -> asyncio.StreamWriter:
    loop = asyncio.get_running_loop()
    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    transport, _ = await loop.connect_write_pipe(lambda: protocol, file)
    return asyncio.StreamWriter(transport, protocol, None, loop)
