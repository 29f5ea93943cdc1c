"""The turns behind a file's edits: their prompt, agent and cost, and any reason to doubt that they are the author."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from decimal import Decimal
from typing import Literal

import orjson

from respool.history.attachments import file_names, typed_text
from respool.history.entries import AssistantMessage, UserMessage
from respool.history.parts import ToolCall
from respool.history.runs import Notice, Run
from respool.history.sessions import Session
from respool.sessions.rewind.file_history import Edit, FileHistory
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, entries, ledger_totals, runs, sessions
from respool.store.tables.entries import Ancestry
from respool.text import abridge

PROMPT_LENGTH = 2000
# The entries that are searched for git commands: of one turn, and of all.
MAX_RUN_ENTRIES, MAX_ENTRIES = 500, 10_000

_GIT = r"\bgit\s+(?:-[Cc]\s+\S+\s+|--[\w=-]+\s+){0,8}"
_BRINGS_LINES = re.compile(
    _GIT + r"(pull|merge|rebase|cherry-pick|revert|restore(?! --staged)|reset --hard|clone|am|apply"
    r"|stash(?! list| show)|checkout(?! -[qbB]*[bB] )|switch(?! -[qcC]*[cC] ))(?![\w-])"
)
_COMMITS = re.compile(_GIT + r"commit\b")

_CONTESTED = Notice(
    "contested",
    "Unsure: the file changed while another session's run was at work too, and either may have done it.",
)
_AFTER_CRASH = Notice("after_crash", "Unsure: the server died in this turn, and the file changed after that.")
_IN_PROGRESS = Notice(
    "in_progress", "Unsure: this turn has not ended, so all changes since it began count as its."
)
_DELETED = Notice("session_deleted", "Its session was deleted, and the prompt with it.")
_MERGE = Notice(
    "merge", "This is a merge. It keeps only the lines that cannot be traced to a turn of the fork."
)
_FORK_GONE = Notice(
    "merge", "This is a merge. The fork or its snapshots are gone, so its turns cannot be named."
)
_MERGED = Notice("merged", "This turn ran in a fork, which was merged.")


@dataclass(slots=True)
class FileTurn:
    """A turn with its edits of the file, newest first. It has no `run` if its session was deleted."""

    edits: list[Edit]
    session: Session
    run: Run | None
    entry_id: int | None = None
    prompt: str | None = None
    model: str | None = None
    is_rolled_back: bool = False
    cost_usd: Decimal | None = None
    calls_without_price: int = 0
    notes: list[Notice] = field(default_factory=list)

    @property
    def renamed_from(self) -> str | None:
        return next((each.renamed_from for each in reversed(self.edits) if each.renamed_from), None)

    @property
    def change(self) -> Literal["added", "modified", "deleted", "renamed"]:
        if self.edits[0].after is None:
            return "deleted"
        if self.renamed_from:
            return "renamed"
        return "modified" if self.edits[-1].before else "added"


def turns_of(tx: Transaction, history: FileHistory, authors: set[Edit] | None) -> list[FileTurn]:
    """Newest first. With `authors`, only the turns of those edits, and of any that contest them."""
    notes: dict[Edit, list[Notice]] = {}
    wanted: set[Edit] = set()
    for each in histories_in(history):
        for edit in each.edits:
            rivals = [other for other in each.edits if _overlap(edit, other)]
            notes[edit] = [*_doubts(edit, rivals), *([] if each is history else [_MERGED])]
            if authors is None or edit in authors:
                wanted.update([edit, *rivals])
    by_run: dict[tuple[int, int], list[Edit]] = defaultdict(list)
    for edit in sorted(wanted, key=lambda each: (each.closed_at, each.span.id), reverse=True):
        by_run[edit.span.session_id, edit.span.run_id].append(edit)
    reader = _TurnReader(tx)
    turns = [reader.turn(edits) for edits in by_run.values()]
    for turn in turns:
        turn.notes += dict.fromkeys(note for edit in turn.edits for note in notes[edit])
    return turns


def histories_in(history: FileHistory) -> Iterator[FileHistory]:
    """A history, and those of the forks that were merged into it."""
    yield history
    for edit in history.edits:
        if edit.fork:
            yield from histories_in(edit.fork)


def _overlap(one: Edit, other: Edit) -> bool:
    is_meanwhile = one.span.opened_at < other.closed_at and other.span.opened_at < one.closed_at
    return is_meanwhile and one.span.session_id != other.span.session_id


def _doubts(edit: Edit, rivals: Sequence[Edit]) -> Iterator[Notice]:
    if rivals:
        yield _CONTESTED
    if edit.is_doubtful:
        yield _AFTER_CRASH
    if edit.span.closed_at is None:
        yield _IN_PROGRESS
    if edit.is_merge:
        yield _MERGE if edit.fork else _FORK_GONE


class _TurnReader:
    """Reads what is stored of turns, with each session's path read once."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._paths: dict[int, Ancestry] = {}
        self._entries_left = MAX_ENTRIES

    def turn(self, edits: list[Edit]) -> FileTurn:
        tx, span = self._tx, edits[0].span
        session = sessions.get(tx, span.session_id)
        run = None if session.deleted_at else runs.by_id(tx, [span.run_id]).get(span.run_id)
        calls = ledger_totals.Selection(session.id, span.run_id)
        total = ledger_totals.total(tx, calls)
        unpriced = total.calls - total.calls_with_price
        turn = FileTurn(edits, session, run, cost_usd=total.cost_usd, calls_without_price=unpriced)
        # An external agent may choose its model itself, and only the ledger then knows it.
        by_model = ledger_totals.totals_by(tx, calls, ["model"], UTC)
        busiest = max(by_model, key=lambda group: group[1].usage.output, default=None)
        turn.model = busiest[0][0] if busiest else session.model
        if session.deleted_at:
            turn.notes.append(_DELETED)
        if run:
            self._add_input(turn, run)
        turn.notes += self._git_notes(edits, run)
        return turn

    def _add_input(self, turn: FileTurn, run: Run) -> None:
        tx, session = self._tx, turn.session
        for entry in entries.get_all(tx, checkpoints.opening_of(tx, run)):
            if isinstance(entry.body, UserMessage) and entry.body.role == "user":
                words = typed_text(entry.body).strip() or ", ".join(file_names(entry.body))
                turn.entry_id, turn.prompt = entry.id, abridge(words, PROMPT_LENGTH)
                break
        if session.id not in self._paths:
            self._paths[session.id] = entries.ancestry(tx, session.head_id)
        turn.is_rolled_back = run.end_id != run.start_id and not self._paths[session.id].holds(tx, run.end_id)

    def _git_notes(self, edits: list[Edit], run: Run | None) -> list[Notice]:
        """Snapshots show that HEAD moved. Only the commands show why, and what `git checkout FILE` did."""
        old, new = edits[-1].git_before, edits[0].git_after
        if new is None or edits[0].is_merge:
            return []
        commands = "\n".join(self._commands(run)) if run else ""
        doubt = "so its lines may have come from git, written by someone else."
        if found := _BRINGS_LINES.search(commands):
            return [Notice("git", f"This turn ran `git {found[1]}`, {doubt}")]
        if new.commit != (old.commit if old else None) and not _COMMITS.search(commands):
            return [Notice("git", f"In this turn the repository went to another commit, {doubt}")]
        return []

    def _commands(self, run: Run) -> Iterator[str]:
        limit = min(MAX_RUN_ENTRIES, self._entries_left)
        found = entries.path(self._tx, run.end_id, after=run.start_id, limit=limit) if limit > 0 else []
        self._entries_left -= len(found)
        for entry in found:
            if isinstance(entry.body, AssistantMessage):
                yield from (_command_in(part) for part in entry.body.parts if isinstance(part, ToolCall))


def _command_in(call: ToolCall) -> str:
    """The agents' shell tools call it `command` or `cmd`, and some give a list of words."""
    try:
        arguments = orjson.loads(call.arguments)
    except orjson.JSONDecodeError:
        return ""
    command = arguments.get("command") or arguments.get("cmd") if isinstance(arguments, dict) else None
    return " ".join(map(str, command)) if isinstance(command, list) else str(command or "")
