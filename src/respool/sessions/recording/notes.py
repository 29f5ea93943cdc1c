"""What an agent is told at its next prompt, after a rewind that it did not see."""

from contextlib import suppress

from respool.errors import Conflict
from respool.history.attachments import typed_text
from respool.history.entries import UserMessage
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, entries, rewinds, runs, sessions, spans
from respool.store.tables.recordings import Recording
from respool.store.tables.rewinds import RewindRow
from respool.text import clean, one_line
from respool.transcripts.values import REWIND_NOTE
from respool.workspace.changes import Change, is_folder, shown
from respool.workspace.snapshots import Snapshots

MAX_FILES = 50
MAX_PROMPTS = 10


async def what_was_undone(db: Database, snapshots: Snapshots, recording: Recording) -> str | None:
    """It names files, and shows none of their content. None if they are as the agent left them."""
    done = await db.read(lambda tx: rewinds.after(tx, recording.session_id, recording.told_rewind_id))
    changes = await _net_changes(snapshots, [rewind for _, rewind in done])
    if not changes:
        return None
    lines = [f"{REWIND_NOTE} Read one again before you edit it."]
    lines += [f"- {_verb(change)} {shown(change.path)}" for change in changes[:MAX_FILES]]
    if len(changes) > MAX_FILES:
        lines.append(f"- and {len(changes) - MAX_FILES} more")
    if prompts := await db.read(lambda tx: _undone_prompts(tx, recording.session_id, done[0][0])):
        lines.append("That undid what was done for these prompts. Do not redo it unless you are asked to.")
        lines += [f"- {prompt}" for prompt in prompts]
    return clean("\n".join(lines))


async def _net_changes(snapshots: Snapshots, done: list[RewindRow]) -> list[Change]:
    net: dict[str, Change] = {}
    for rewind in done:
        if rewind.before_id and rewind.after_id:
            with suppress(Conflict):  # clean-up has dropped its snapshots
                for change in (await snapshots.changes(rewind.before_id, rewind.after_id)).changes:
                    net[change.path] = net.get(change.path, change)._replace(after=change.after)
    return [
        each
        for each in net.values()
        if each.before != each.after and not is_folder(each.after or each.before)
    ]


def _verb(change: Change) -> str:
    if change.after is None:
        return "removed"
    return "restored" if change.before else "brought back"


def _undone_prompts(tx: Transaction, session_id: int, left_id: int) -> list[str]:
    left = checkpoints.find(tx, left_id)
    try:
        undone, _ = spans.between(tx, left.span_id if left else None, sessions.get(tx, session_id).span_id)
    except Conflict:  # they were erased
        return []
    found = runs.by_id(tx, (span.run_id for span in undone[:MAX_PROMPTS]))
    prompts = []
    for _, run in sorted(found.items()):
        opening = (entry.body for entry in entries.get_all(tx, checkpoints.opening_of(tx, run)))
        asked = [body for body in opening if isinstance(body, UserMessage) and body.role == "user"]
        prompts += [one_line(typed_text(body), 200) for body in asked[:1]]
    return prompts
