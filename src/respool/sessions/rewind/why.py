"""Why a file is as it is: the turns that changed it, and which of them wrote each line."""

import asyncio
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

from respool.errors import InvalidRequest, NotFound
from respool.history.runs import Notice
from respool.history.sessions import Session
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.workspaces import FIRST_ROOT, Workspaces
from respool.sessions.rewind.file_history import (
    Edit,
    FileHistory,
    HistoryReader,
    folders_around,
    is_text,
    is_too_large,
)
from respool.sessions.rewind.file_turns import FileTurn, histories_in, turns_of
from respool.sessions.rewind.line_authors import Author, line_authors
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import folder_history
from respool.text import clean
from respool.workspace.blame import Version
from respool.workspace.changes import Kind, SkipReason, is_folder, is_unknown, shown
from respool.workspace.current_file import CurrentFile, read_current

FileKind = Literal["text", "binary", "too_large", "ignored", "link", "unreadable", "deleted"]
Origin = Literal["turn", "no_run", "unknown"]

_NO_SESSION = 0

_WHY_NO_LINES = {
    "binary": "This file is binary, so it has no lines.",
    "too_large": "This file is over 4 MiB or 100,000 lines, or too large for snapshots, so its lines are not followed.",
    "ignored": "Git ignores this file, or one that it was copied from. It may hold secrets, so no lines are shown.",
    "link": "This is a symbolic link. For lines, ask about the file that it leads to.",
    "unreadable": "This file cannot be read, so no lines are shown.",
    "deleted": "This file is not there now.",
}


@dataclass(frozen=True, slots=True)
class LineRange:
    """Lines that follow each other and have one origin. `turn` is an index into the answer's turns."""

    start: int
    text: list[str]
    origin: Origin
    turn: int | None


@dataclass(frozen=True, slots=True)
class Explanation:
    """Only a file of the kind `text` has `lines` and a `line_count`. Turns are newest first."""

    path: str
    kind: FileKind
    line_count: int | None
    lines: list[LineRange]
    turns: list[FileTurn]
    warnings: list[Notice]

    def lines_by_turn(self) -> Counter[int | None]:
        counts: Counter[int | None] = Counter()
        for each in self.lines:
            counts[each.turn] += len(each.text)
        return counts


async def explain(
    db: Database, locks: SessionLocks, workspaces: Workspaces, name: str, start: int | None, end: int | None
) -> Explanation:
    """The whole file or, with `start`, that line or those up to `end`. They count from 1."""
    if end is not None and (start is None or end < start):
        raise InvalidRequest("The last line needs a first line that is not after it.", param="end_line")
    path, founders = await _locate(db, workspaces, name)
    # One question at a time, since each takes one of the database's few readers for as long as it searches.
    async with locks.on(_NO_SESSION):
        folders = [Path(each.workspace or "") for each in founders]
        current = await asyncio.to_thread(read_current, workspaces.settings, path, folders)
        if is_folder(current.node):
            raise InvalidRequest(f"{name} is a folder. Name a file.", param="path", code="not_a_file")
        history, texts = await db.read(lambda tx: _read_history(tx, path, current, founders))
        if current.node is None and not (history.edits or history.unreadable):
            message = f"There is no file {name}, and no recorded turn had one."
            raise NotFound(message, param="path", code="file_not_found")
        kind = _kind_of(current, history)
        version = await asyncio.to_thread(line_authors, history, texts) if kind == "text" else None
        return await db.read(lambda tx: _explanation(tx, path, kind, history, version, start, end))


async def _locate(db: Database, workspaces: Workspaces, name: str) -> tuple[Path, list[Session]]:
    """The path without links in its folders, and the first session of each workspace around it, outermost first."""
    typed = Path(await asyncio.to_thread(os.path.expanduser, name))
    if not typed.is_absolute():
        typed = Path(await workspaces.allowed(db.caller, FIRST_ROOT), typed)
    if typed.name in ("", ".."):
        raise InvalidRequest(f"{name} is a folder. Name a file.", param="path", code="not_a_file")
    path = Path(await asyncio.to_thread(os.path.realpath, typed.parent), typed.name)
    around = [folder for folder in folders_around(path) if clean(folder) == folder]
    founders = await db.read(lambda tx: folder_history.sessions_in(tx, around))
    if not founders:
        message = (
            f"No session has worked in a folder that holds {name}. "
            "Deleted sessions do not count, and a path through a link counts where that leads."
        )
        raise NotFound(message, param="path", code="outside_workspace")
    founders.sort(key=lambda each: len(each.workspace or ""))
    if founders[-1].worktree:
        await workspaces.require_allowed(db.caller, founders[-1])
    else:
        await workspaces.allowed(db.caller, str(path.parent), must_exist=False)
    return path, founders


def _read_history(
    tx: Transaction, path: Path, current: CurrentFile, founders: list[Session]
) -> tuple[FileHistory, dict[bytes, bytes | None]]:
    has_lines = _kind_on_disk(current) == "text"
    texts: dict[bytes, bytes | None] = {current.node.hash: current.data} if current.node and has_lines else {}
    return HistoryReader(tx, texts, wants_lines=has_lines).of_disk(path, current.node, founders), texts


def _kind_on_disk(current: CurrentFile) -> FileKind:
    node = current.node
    if node is None:
        return "deleted"
    if current.matches_ignore_rules and not current.is_tracked:
        return "ignored"
    if is_unknown(node):
        return "too_large" if node.reason is SkipReason.TOO_LARGE else "unreadable"
    if node.kind is Kind.LINK:
        return "link"
    if not is_text(current.data):
        return "binary"
    return "too_large" if is_too_large(current.data) else "text"


def _kind_of(current: CurrentFile, history: FileHistory) -> FileKind:
    """A secret stays one when its rule is removed, until git tracks it."""
    is_secret = history.copies_a_secret or (history.was_ignored and not current.is_tracked)
    return "ignored" if is_secret and current.node else _kind_on_disk(current)


def _explanation(
    tx: Transaction,
    path: Path,
    kind: FileKind,
    history: FileHistory,
    version: Version[Author] | None,
    start: int | None,
    end: int | None,
) -> Explanation:
    if version is None:
        warnings = [Notice("no_lines", _WHY_NO_LINES[kind]), *_gaps(tx, history, has_unclaimed=True)]
        return Explanation(shown(str(path)), kind, None, [], turns_of(tx, history, None), warnings)
    count = len(version.lines)
    size = f"The file has {count:,} line{'' if count == 1 else 's'}"
    if start and start > count:
        raise InvalidRequest(f"{size}, so there is no line {start}.", param="line", code="line_out_of_range")
    chosen = slice(start - 1, end or start) if start else slice(0, count)
    authors = version.authors[chosen]
    edits = {each for each in authors if isinstance(each, Edit)}
    turns = turns_of(tx, history, edits if start else None)
    lines = list(_ranges(chosen.start + 1, version.lines[chosen], authors, turns))
    warnings = list(_gaps(tx, history, has_unclaimed=any(each.origin != "turn" for each in lines)))
    if end and end > count:
        warnings.append(Notice("past_the_end", f"{size}, so the range ends there."))
    return Explanation(shown(str(path)), kind, count, lines, turns, warnings)


def _ranges(
    start: int, lines: Sequence[str], authors: Sequence[Author], turns: list[FileTurn]
) -> Iterator[LineRange]:
    index_of = {edit: index for index, turn in enumerate(turns) for edit in turn.edits}
    labels = (index_of[each] if isinstance(each, Edit) else each for each in authors)
    for label, pairs in groupby(zip(labels, lines, strict=True), key=lambda pair: pair[0]):
        text = [line.encode(errors="surrogateescape").decode(errors="replace") for _, line in pairs]
        yield (
            LineRange(start, text, "turn", label)
            if isinstance(label, int)
            else LineRange(start, text, label, None)
        )
        start += len(text)


def _gaps(tx: Transaction, history: FileHistory, *, has_unclaimed: bool) -> Iterator[Notice]:
    """What could not be searched."""
    histories = list(histories_in(history))
    if lost := len({(span.session_id, span.run_id) for each in histories for span in each.unreadable}):
        turns = "1 turn in this folder has" if lost == 1 else f"{lost:,} turns in this folder have"
        cause = "clean-up removed them, or they failed or are damaged"
        yield Notice("snapshots_gone", f"{turns} no snapshots: {cause}. What was written then is unknown.")
    if any(each.is_cut_short for each in histories):
        message = "This file's history is longer than one search goes. Who wrote its oldest lines is unknown."
        yield Notice("history_too_long", message)
    if history.last and any(is_unknown(edit.after) for edit in history.edits[:1]):
        yield Notice("not_held", "Snapshots do not hold this file, and only notice that it was written to.")
    if has_unclaimed and folder_history.has_deleted_sessions(tx):
        message = "Sessions have been deleted, and where they worked is not kept. What they wrote counts as no run's."
        yield Notice("sessions_deleted", message)
    if has_unclaimed and tx.caller.key:
        yield Notice(
            "own_sessions_only",
            "Only this key's sessions were searched. What others wrote counts as no run's.",
        )
