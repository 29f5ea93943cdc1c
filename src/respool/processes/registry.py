"""The server's process trees, by the session and the run that started them."""

import asyncio
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from respool.errors import Unavailable
from respool.history.ids import now
from respool.processes.sandbox.policy import Sandbox
from respool.processes.tree import ProcessTree
from respool.tasks import uninterrupted
from respool.text import clean

TAIL_BYTES = 16 * 1024

Listener = Callable[[bytes], None]


@dataclass(frozen=True, slots=True)
class Background:
    """A command that has left processes running."""

    id: int
    run_id: int
    command: str
    started_at: int  # milliseconds since the epoch
    pids: tuple[int, ...]
    output: str


@dataclass(slots=True)
class _TrackedCommand:
    """A command that a run started, and the end of its output."""

    id: int
    session_id: int
    run_id: int
    label: str
    listener: Listener | None
    starting: asyncio.Task[ProcessTree]
    started_at: int = field(default_factory=now)
    tail: bytes = b""
    is_read: asyncio.Event = field(default_factory=asyncio.Event)

    async def tree(self) -> ProcessTree | None:
        """The process tree, or None if it did not start, which `spawn` reports."""
        await asyncio.wait([self.starting])
        return None if self.starting.cancelled() or self.starting.exception() else self.starting.result()

    async def end(self) -> None:
        if tree := await self.tree():
            await tree.end()

    async def follow(self) -> None:
        if tree := await self.tree():
            await asyncio.gather(self._read(tree), self._detach(tree), tree.gone())

    async def _read(self, tree: ProcessTree) -> None:
        # Each read empties the stream, so from here on the listener has everything before `wait` returns.
        self.is_read.set()
        while data := await tree.stdout.read(sys.maxsize):
            self.tail = (self.tail + data)[-TAIL_BYTES:]
            if self.listener:
                self.listener(data)

    async def _detach(self, tree: ProcessTree) -> None:
        await tree.wait()
        self.listener = None


class Processes:
    """Starts the commands of tools, and ends them by id, by run or by session."""

    def __init__(self, end_file: Path | None = None) -> None:
        self._end_file = end_file
        self._jobs: dict[asyncio.Task[None], _TrackedCommand] = {}
        # Counting from the clock keeps an id from before a restart from naming another process.
        self._ids = itertools.count(now())
        self._is_closed = False

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        session_id: int,
        run_id: int,
        label: str,
        cwd: Path | str | None,
        env: Mapping[str, str],
        listener: Listener | None = None,
        sandbox: Sandbox | None = None,
    ) -> ProcessTree:
        """Start a command. We read its output, so the caller must not.

        `listener` gets the output until the command exits. A tree with no listener is in the background.
        """
        if self._is_closed:
            raise Unavailable("The server is shutting down.")
        starting = asyncio.create_task(
            ProcessTree.spawn(argv, cwd=cwd, env=env, end_file=self._end_file, sandbox=sandbox)
        )
        job = _TrackedCommand(next(self._ids), session_id, run_id, label, listener, starting)
        following = asyncio.create_task(job.follow())
        self._jobs[following] = job
        following.add_done_callback(self._jobs.pop)
        try:
            tree = await asyncio.shield(starting)
            await job.is_read.wait()
        except asyncio.CancelledError:
            await uninterrupted(job.end())
            raise
        return tree

    async def of_session(self, session_id: int) -> list[Background]:
        jobs = [job for job in self._jobs.values() if job.session_id == session_id and not job.listener]
        found = []
        for job in jobs:
            if (tree := await job.tree()) and (living := await tree.descendants()):
                pids = tuple(each.pid for each in living)
                output = clean(job.tail.decode(errors="replace"))
                found.append(Background(job.id, job.run_id, job.label, job.started_at, pids, output))
        return found

    def session_ids(self) -> set[int]:
        return {job.session_id for job in self._jobs.values()}

    async def end(self, session_id: int, id: int) -> bool:
        """End one background command. False if the session has no such command."""
        return await self._end(lambda job: (job.session_id, job.id) == (session_id, id))

    async def end_runs(self, run_ids: Iterable[int]) -> None:
        chosen = set(run_ids)
        await self._end(lambda job: job.run_id in chosen)

    async def end_session(self, session_id: int) -> None:
        await self._end(lambda job: job.session_id == session_id)

    async def close(self) -> None:
        self._is_closed = True
        await self._end(lambda job: True)

    async def _end(self, is_chosen: Callable[[_TrackedCommand], bool]) -> bool:
        chosen = {following: job for following, job in self._jobs.items() if is_chosen(job)}
        if chosen:
            await uninterrupted(asyncio.gather(*(job.end() for job in chosen.values())))
            await asyncio.wait(chosen, timeout=1)
        return bool(chosen)
