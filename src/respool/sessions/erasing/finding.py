"""Finds the entries that an erasure has to change, and the summaries and titles made from them. It only reads."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping

from respool.history import erasure
from respool.history.attachments import typed_text
from respool.history.entries import (
    AssistantMessage,
    Body,
    Compaction,
    Entry,
    Message,
    ToolResult,
    UserMessage,
    all_blobs,
    text_of,
)
from respool.history.erasure import ERASED, Secret
from respool.history.sessions import BUILTIN, TITLE_LENGTH, Session, title_from
from respool.sessions.erasing.changes import Cell, Changes, Loss, Rewrite
from respool.sessions.erasing.records import records_holding
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, entries, erasures, holders, runs, sessions
from respool.text import one_line

# For each entry, the ids of the items that go, or None for all of it.
Targets = Mapping[int, Collection[str] | None]

_BRANCH_TITLE = re.compile(r"(Branch [\d.]+)(?:: (.*?))?(?: · (.*))?")
# The records that a reset hands on to the fresh session.
_HANDED_ON = ("instructions", "allowed_rules", "schedule")


def for_entries(tx: Transaction, targets: Targets, *, new_title: str | None = ERASED) -> Changes:
    """What it takes to empty some entries."""

    def edit(entry: Entry) -> Body:
        if entry.id not in targets:
            return entry.body
        if isinstance(entry.body, Compaction):
            return erasure.voided(entry.body)
        return erasure.emptied(entry, targets[entry.id]) if isinstance(entry.body, Message) else entry.body

    changes = _in_tree(tx, targets, edit)
    emptied = entries.get_all(tx, (each.entry_id for each in changes.rewrites if each.loss == "content"))
    changes.cells += titles_made_from(tx, emptied, with_forks(tx, changes.holders), new_title)
    return changes


def for_string(tx: Transaction, family: list[Session], secret: Secret) -> Changes:
    """What it takes to erase a string from all that some sessions hold."""

    def edit(entry: Entry) -> Body:
        body = entry.body
        if isinstance(body, Compaction):
            return (
                erasure.voided(body) if any(map(secret.is_in, (body.summary, *body.changed_files))) else body
            )
        blobs.fill(tx, all_blobs(body))
        return erasure.without(body, secret) if isinstance(body, Message) else body

    roots = {root for each in family for root in erasures.roots_of(tx, holders.held_by(tx, each.id))}
    changes = _in_tree(tx, roots, edit)
    own = records_holding(tx, family, secret)
    handed_on = records_holding(tx, _after_resets(tx, family), secret, _HANDED_ON)
    # One schedule may feed several of them.
    changes.cells += {(cell.table, cell.row_id, cell.column): cell for cell in (*handed_on, *own)}.values()
    return changes


def _after_resets(tx: Transaction, family: list[Session]) -> list[Session]:
    """The sessions that have taken over from these, which share their settings and none of their entries."""
    seen, found = {each.id for each in family}, []
    for session in family:
        while (next_id := session.reset_to_id or session.successor_id) and next_id not in seen:
            session = sessions.get(tx, next_id)
            seen.add(next_id)
            found.append(session)
    return found


def family_of(tx: Transaction, entry: Entry) -> list[Session]:
    """The caller's sessions that share any history with an entry, or are forks or children of one another."""
    _, session_ids = erasures.below(tx, erasures.roots_of(tx, entries.ancestry(tx, entry.id)))
    sharing = [sessions.get(tx, each) for each in session_ids]
    return with_forks(tx, {_founder_of(tx, each) for each in sharing})


def copies_in_children(tx: Transaction, entry: Entry) -> list[int]:
    """The entries of child sessions that have an entry's words: a call's task, or a result's answer."""
    run = runs.by_id(tx, [entry.run_id]).get(entry.run_id or 0)
    children = sessions.children(tx, run.session_id) if run else []
    by_call = {each.child_of_call_id: each for each in children}
    match entry.body:
        case AssistantMessage(calls=calls):
            made = [by_call[call.call_id] for call in calls if call.call_id in by_call]
            return [root for each in made for root in erasures.roots_of(tx, holders.held_by(tx, each.id))]
        case ToolResult(call_id=call_id) if call_id in by_call:
            worked = runs.latest(tx, by_call[call_id].id)
            return entries.left_behind(tx, worked.end_id, None, "assistant")[-1:] if worked else []
    return []


def is_a_childs(tx: Transaction, entry: Entry) -> bool:
    run = runs.by_id(tx, [entry.run_id]).get(entry.run_id or 0)
    return run is not None and sessions.is_child(tx, run.session_id)


def with_forks(tx: Transaction, some: Iterable[Session]) -> list[Session]:
    """Those of some sessions and their forks and children that survive, and are the caller's."""
    found: dict[int, Session] = {}
    due = sorted(some, key=lambda each: each.id)
    for session in due:
        if session.id not in found:
            line = (session, *sessions.descendants(tx, session.id))
            found |= {each.id: each for each in line}
            due += [child for each in line for child in sessions.children(tx, each.id)]
    owner_id = tx.caller.owner_id
    return [
        each for _, each in sorted(found.items()) if not each.deleted_at and owner_id in (None, each.owner_id)
    ]


def titles_made_from(
    tx: Transaction, erased: Iterable[Entry], family: list[Session], new_title: str | None
) -> list[Cell]:
    """An agent words its titles itself, so one of those counts as made from its conversation's first prompt."""
    prompts = {each.id: each.body for each in erased if isinstance(each.body, UserMessage)}
    openings = {
        one_line(words, 2 * TITLE_LENGTH)
        for prompt in prompts.values()
        for words in (title_from([prompt]) or "", typed_text(prompt), text_of(prompt))
    }
    cells = []
    for session in family if prompts else ():
        title: str | None = session.title and _title_without(session.title, openings)
        if (session.agent != BUILTIN or session.imported_from) and first_prompt_id(
            tx, session.head_id
        ) in prompts:
            title = ERASED
        title = new_title if title == ERASED else title
        if title != session.title:
            cells.append(Cell("title", session.id, "sessions", session.id, "title", title))
    return cells


def first_prompt_id(tx: Transaction, tip_id: int | None) -> int | None:
    for entry_id in entries.left_behind(tx, tip_id, None, "user"):
        [entry] = entries.get_all(tx, [entry_id])
        if isinstance(entry.body, UserMessage) and entry.body.role == "user":
            return entry_id
    return None


def _founder_of(tx: Transaction, session: Session) -> Session:
    while above := session.parent_id or session.child_of_id:
        session = sessions.get(tx, above)
    return session


def _in_tree(tx: Transaction, top_ids: Iterable[int], edit: Callable[[Entry], Body]) -> Changes:
    """Edits the entries from `top_ids` down. Below a changed one, signatures go, and each summary that covers it."""
    changes = Changes()
    places, _ = erasures.below(tx, top_ids)
    # For each entry, the oldest on its path that has lost something.
    oldest: dict[int | None, int] = {}
    for place in places:
        [entry] = entries.get_all(tx, [place.id])
        body, since = edit(entry), oldest.get(place.parent_id)
        loss: Loss = "summary" if isinstance(body, Compaction) else "content"
        if body != entry.body:
            reach = body.through_id if isinstance(body, Compaction) else entry.id
            since = reach if since is None else min(since, reach)
        elif since is not None and isinstance(body, Compaction) and body.through_id >= since:
            body = erasure.voided(body)
        elif since is not None and isinstance(body, AssistantMessage):
            body, loss = erasure.unsigned(body), "signatures"
        if since is not None:
            oldest[entry.id] = since
            changes.last_id = entry.id
        if body != entry.body:
            changes.rewrites.append(Rewrite.of(entry.id, entry.run_id, loss, entry.body, body))
    _, holder_ids = erasures.below(tx, (each.entry_id for each in changes.rewrites))
    changes.holders = [sessions.get(tx, each) for each in holder_ids]
    return changes


def _title_without(title: str, openings: Collection[str]) -> str:
    """A title is the start of a prompt. A branch's has the start of its own, and then its chain's title."""

    def left_of(piece: str) -> str:
        is_cut = piece.endswith("…") and any(each.startswith(piece[:-1]) for each in openings)
        return ERASED if is_cut or piece in openings else piece

    branch = _BRANCH_TITLE.fullmatch(title)
    if branch is None or left_of(title) == ERASED:
        return left_of(title)
    name, question, chain = branch.groups()
    return name + (f": {left_of(question)}" if question else "") + (f" · {left_of(chain)}" if chain else "")
