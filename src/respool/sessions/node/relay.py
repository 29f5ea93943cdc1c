"""Passes the text that is being written on one node, and a run's progress, to those who watch it on another.

Nothing is lost if a piece is: the whole message follows as an entry.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from respool.history.ids import ItemIds
from respool.history.progress import OutputTail, Retry
from respool.history.runs import Run, new_queued_run
from respool.models.draft import Draft
from respool.safe_json import JsonObject
from respool.sessions.core.feeds import Feeds, Progress, Writing
from respool.sessions.manage.events import unsent
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction

_RELAY_SECONDS = 0.1
_ANNOUNCE_SECONDS = 5
# A notice holds 8,000 bytes, and a character may take six in JSON.
_PIECE_LENGTH = 1200
_IDS_A_NOTICE = 300


class Relay:
    """Sends and hears pieces of text as notices of the database."""

    def __init__(self, db: Database, feeds: Feeds) -> None:
        self._db = db
        self._feeds = feeds
        # When another node last said that it watches a session, and when this one did.
        self._wanted: dict[int, float] = {}
        self._announced: dict[int, float] = {}
        self._sent: dict[Writing, dict[str, int]] = {}
        self._heard: dict[int, Writing] = {}
        self._sent_progress: dict[int, Progress] = {}

    async def keep_relaying(self) -> None:
        while True:
            await asyncio.sleep(_RELAY_SECONDS)
            if messages := [*self._announcements(), *self._pieces(), *self._progress()]:
                with suppress(StorageUnavailable):
                    await self._db.write(partial(_send, messages=messages))

    def hear(self, message: JsonObject) -> None:
        for session_id in message.get("watching", ()):
            self._wanted[session_id] = time.monotonic()
            if sent := self._sent_progress.get(session_id):  # the watcher may be new, so all is sent again
                self._sent_progress[session_id] = Progress(sent.run)
        if (news := message.get("progress")) and news["session_id"] in self._announced:
            self._show_progress(**news)
        if (piece := message.get("piece")) and piece["session_id"] in self._announced:
            self._write(**piece)

    def _write(
        self, session_id: int, run: list[Any], tip_id: int, is_first: bool, is_reasoning: bool, text: str
    ) -> None:
        feeds = self._feeds
        if is_first:
            stand_in = _stand_in(session_id, run)
            self._heard[session_id] = Writing(stand_in, tip_id, Draft(ItemIds(run[1])), is_relayed=True)
            feeds.begin_writing(self._heard[session_id])
        if (writing := self._heard.get(session_id)) and writing.tip_id == tip_id:
            writing.draft.write("reasoning" if is_reasoning else "text", text)
            feeds.wrote(session_id)

    def _show_progress(
        self, session_id: int, run: list[Any], retry: list[Any] | None, tails: list[JsonObject | str]
    ) -> None:
        """A tail that is not in this notice is given as its call's id."""
        before = self._feeds.progress_in(session_id)
        if before and not before.is_relayed:  # the session's next run has begun here
            return
        known = {tail.call_id: tail for tail in before.tails} if before else {}
        found = (known.get(each) if isinstance(each, str) else OutputTail(**each) for each in tails)
        due = Retry(*retry) if retry else None
        progress = Progress(_stand_in(session_id, run), due, tuple(filter(None, found)), is_relayed=True)
        self._feeds.set_progress(progress)

    def _progress(self) -> Iterator[JsonObject]:
        earlier, self._sent_progress = self._sent_progress, {}
        for session_id in self._wanted:
            sent, progress = earlier.get(session_id), self._feeds.progress_in(session_id)
            if progress and not progress.is_relayed:
                self._sent_progress[session_id] = progress
                if progress != sent:
                    yield from _progress_notices(progress, sent.tails if sent else ())
            elif sent:
                yield from _progress_notices(Progress(sent.run), ())

    def _announcements(self) -> list[JsonObject]:
        now, feeds = time.monotonic(), self._feeds
        watched = set(feeds.watched(for_text=True))
        for session_id in self._heard.keys() - watched:
            feeds.end_writing(session_id, self._heard.pop(session_id))
        for session_id in self._announced.keys() - watched:
            progress = feeds.progress_in(session_id)
            if progress and progress.is_relayed:
                feeds.end_progress(progress.run)
        self._announced = {each: self._announced.get(each, 0) for each in watched}
        due = [each for each, at in self._announced.items() if now - at > _ANNOUNCE_SECONDS]
        self._announced |= dict.fromkeys(due, now)
        return [
            {"watching": due[start : start + _IDS_A_NOTICE]} for start in range(0, len(due), _IDS_A_NOTICE)
        ]

    def _pieces(self) -> Iterator[JsonObject]:
        now = time.monotonic()
        self._wanted = {each: at for each, at in self._wanted.items() if now - at < 3 * _ANNOUNCE_SECONDS}
        writings = filter(None, map(self._feeds.writing_in, self._wanted))
        self._sent = {each: self._sent.get(each, {}) for each in writings if not each.is_relayed}
        for writing, sent in self._sent.items():
            about = {
                "session_id": writing.run.session_id,
                "run": [writing.run.id, writing.run.uid],
                "tip_id": writing.tip_id,
            }
            for delta in unsent(writing, sent):
                for start in range(0, len(delta.text), _PIECE_LENGTH):
                    piece = {"is_first": delta.is_first and not start, "is_reasoning": delta.is_reasoning}
                    yield {"piece": about | piece | {"text": delta.text[start : start + _PIECE_LENGTH]}}


def _stand_in(session_id: int, run: list[Any]) -> Run:
    return replace(new_queued_run(session_id, None), id=run[0], uid=run[1])


def _progress_notices(progress: Progress, sent: tuple[OutputTail, ...]) -> Iterator[JsonObject]:
    """A notice has room for one tail."""
    run, retry = progress.run, progress.retry
    about = {
        "session_id": run.session_id,
        "run": [run.id, run.uid],
        "retry": retry and [retry.reason, retry.attempt, retry.max_attempts, retry.seconds_left],
    }
    changed: list[OutputTail | None] = [tail for tail in progress.tails if tail not in sent]
    for carried in changed or [None]:
        tails = [asdict(tail) if tail is carried else tail.call_id for tail in progress.tails]
        yield {"progress": about | {"tails": tails}}


def _send(tx: Transaction, messages: list[JsonObject]) -> None:
    for number, message in enumerate(messages):
        tx.broadcast(**message, number=number)  # PostgreSQL would merge two that are alike
