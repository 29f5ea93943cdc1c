"""Makes a session old quickly, by writing its own turns again and again through the store, without a server.

Each copy is a run with a new id, its entries and compactions, their events, its checkpoint and its rows in the
ledger. So the tables and indexes are as large as real turns would have made them. Only the commits are fewer.
"""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from respool.history.entries import AssistantMessage, Body, Compaction, Entry, Message
from respool.history.ids import ItemIds, new_uid, now
from respool.history.keys import OPERATOR
from respool.history.runs import Ending, Run, Status
from respool.history.usage import Charge
from respool.sessions.journal import heads
from respool.store.db.transaction import Transaction
from respool.store.sqlite.database import SqliteDatabase
from respool.store.tables import checkpoints, entries, events, ledger, runs, sessions
from respool.store.tables.runs import EncodedSettings


@dataclass(frozen=True, slots=True)
class _Turn:
    run: Run
    settings: EncodedSettings
    entries: list[Entry]
    charges: list[Charge]


async def repeat_history(data: Path, run_ref: str, times: int) -> str:
    """Add `times` copies of all turns in a run's session. Returns the id of the last run."""
    prefix, _, uid = run_ref.partition("_")
    with closing(SqliteDatabase(data / "respool.db")) as store:
        db = store.acting_for(OPERATOR)
        turns = await db.read(partial(_turns_around, run_uid=uid))
        for _ in range(times):
            uid = await db.write(partial(_repeat, turns=turns))
    return f"{prefix}_{uid}"


def _turns_around(tx: Transaction, run_uid: str) -> list[_Turn]:
    last = runs.with_uid(tx, run_uid)
    assert last
    made, billed = defaultdict(list), defaultdict(list)
    for entry in entries.path(tx, last.end_id):
        made[entry.run_id].append(entry)
    for charge, run_id, _ in ledger.charges_of(tx, last.session_id):
        billed[run_id].append(replace(charge, created_at=None))
    found = reversed(runs.newest(tx, last.session_id, None, len(made)))
    return [_Turn(run, runs.get_settings(tx, run.id), made[run.id], billed[run.id]) for run in found]


def _repeat(tx: Transaction, turns: list[_Turn]) -> str:
    new_ids: dict[int, int] = {}
    copies = [_copy(tx, turn, new_ids) for turn in turns]
    return copies[-1].uid


def _copy(tx: Transaction, turn: _Turn, new_ids: dict[int, int]) -> Run:
    """`new_ids` has the id of each entry's latest copy."""
    session = sessions.get(tx, turn.run.session_id)
    tip_id = session.head_id
    run = replace(turn.run, uid=new_uid(), created_at=now(), start_id=tip_id, end_id=tip_id)
    if run.is_response:
        run = runs.create(tx, replace(run, status=Status.RUNNING), turn.settings)
    else:
        run = runs.create(tx, replace(run, status=Status.QUEUED), turn.settings)
        run = runs.start(tx, run, tip_id, run.model)
    item_ids = ItemIds(run.uid)
    for entry in turn.entries:
        body = _renamed(entry.body, item_ids, new_ids)
        if isinstance(body, Message):
            [added] = entries.append(tx, tip_id, run.id, [body])
            events.announce(tx, session.id, [added])
        else:
            added = heads.write_edit(tx, session.id, tip_id, run.id, body)
        tip_id = new_ids[entry.id] = added.id
    heads.move(tx, session, tip_id)
    ledger.record(tx, turn.charges, session.id, run.id)
    checkpoint_id = checkpoints.mark(tx, session.id, "turn", tip_id)
    return runs.finish(tx, replace(run, checkpoint_id=checkpoint_id), tip_id, Ending(Status.COMPLETED))


def _renamed(body: Body, item_ids: ItemIds, new_ids: dict[int, int]) -> Body:
    if isinstance(body, AssistantMessage):
        parts = (replace(part, id=f"msg_{item_ids.next()}") for part in body.parts)
        return replace(body, parts=tuple(parts))
    if isinstance(body, Compaction):
        return replace(
            body,
            through_id=new_ids[body.through_id],
            summarised_id=body.summarised_id and new_ids[body.summarised_id],
            carried=tuple(replace(each, entry_id=new_ids[each.entry_id]) for each in body.carried),
        )
    return body
