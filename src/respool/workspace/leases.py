"""Keeps clean-up from a snapshot that was handed out, and whose id may not be stored yet."""

import asyncio
import secrets
from functools import partial

from respool.store.db.database import Database
from respool.store.tables import snapshots


class BlobHolds:
    """A task, such as a request or a run, holds the snapshots that it took until it ends."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._holders: dict[asyncio.Task[object], int] = {}
        self._releases: set[asyncio.Future[None]] = set()

    def holder(self) -> int:
        """The current task's name in `blob_holds`."""
        task = asyncio.current_task()
        assert task
        if task not in self._holders:
            self._holders[task] = new_holder()
            task.add_done_callback(self._release)
        return self._holders[task]

    async def close(self) -> None:
        for task in list(self._holders):
            self._release(task)
        await asyncio.gather(*self._releases, return_exceptions=True)

    def _release(self, task: asyncio.Task[object]) -> None:
        if holder := self._holders.pop(task, None):
            release = self._db.write(partial(snapshots.release, holder=holder), is_vital=True)
            self._releases.add(release)
            release.add_done_callback(self._forget)

    def _forget(self, release: asyncio.Future[None]) -> None:
        self._releases.discard(release)
        if not release.cancelled():
            release.exception()  # a hold that could not be released runs out by itself


def new_holder() -> int:
    return 1 + secrets.randbits(62)
