"""What a rewind takes away besides files: turns, compactions and background processes."""

from collections.abc import Sequence
from dataclasses import dataclass

from respool.history.attachments import typed_text
from respool.history.entries import UserMessage
from respool.history.runs import LEFT_SANDBOX, NOT_RECORDED, Notice
from respool.processes.registry import Background, Processes
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, runs
from respool.text import one_line

MAX_LISTED_PROMPTS = 20
MAX_LISTED_COMMANDS = 10

_COMPACTION_DROPPED = Notice(
    "compaction_dropped",
    "A compaction is taken back too. The model gets the messages that it stood in for again.",
)
_HAS_GAP = Notice(
    "not_recorded",
    "Respool was not recording during some of these turns. What they did to files is not taken back.",
)


@dataclass(frozen=True, slots=True)
class Turns:
    """The turns that leave a conversation, with the prompts of the newest ones."""

    count: int = 0
    prompts: Sequence[str] = ()
    warnings: Sequence[Notice] = ()


def turns(tx: Transaction, head_id: int | None, target_id: int | None, scope: str) -> Turns:
    prompts: dict[tuple[str, int], str] = {}
    for entry_id in entries.left_behind(tx, head_id, target_id, "user"):
        [entry] = entries.get_all(tx, [entry_id])
        if isinstance(entry.body, UserMessage) and entry.body.role == "user":
            # Steering belongs to its run's turn. Where entries have no run, each message starts one.
            turn = ("run", entry.run_id) if entry.run_id else ("entry", entry.id)
            prompts.setdefault(turn, one_line(typed_text(entry.body), 200))
    made = runs.by_id(tx, (number for kind, number in prompts if kind == "run")).values()
    has_gap = scope != "conversation" and any(NOT_RECORDED in run.warnings for run in made)
    warnings = [_HAS_GAP] if has_gap else []
    if any(LEFT_SANDBOX in run.warnings for run in made):
        warnings.append(LEFT_SANDBOX)
    if scope == "files":
        return Turns(warnings=warnings)
    if entries.left_behind(tx, head_id, target_id, "compaction"):
        warnings.append(_COMPACTION_DROPPED)
    return Turns(len(prompts), list(prompts.values())[-MAX_LISTED_PROMPTS:], warnings)


async def processes(
    db: Database, running: Processes, session_id: int, target_id: int | None
) -> list[Background]:
    """What was left running by the runs that are not on the path to the target."""

    def read(tx: Transaction) -> list[Background]:
        kept = entries.ancestry(tx, target_id)
        owners = runs.by_id(tx, [each.run_id for each in found]).values()
        discarded = {run.id for run in owners if not kept.holds(tx, run.end_id)}
        return [each for each in found if each.run_id in discarded]

    found = await running.of_session(session_id)
    return await db.read(read)


def process_warnings(commands: Sequence[str]) -> list[Notice]:
    if not commands:
        return []
    named = "; ".join(one_line(each, 200) for each in commands[:MAX_LISTED_COMMANDS])
    more = f"; and {len(commands) - MAX_LISTED_COMMANDS} more" if len(commands) > MAX_LISTED_COMMANDS else ""
    message = (
        f"This ends what still runs in the background, and an undo does not start it again: {named}{more}"
    )
    return [Notice("processes_ended", message)]
