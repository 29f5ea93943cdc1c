"""Imported usage. Each real model call reaches the ledger once, however often and by whatever file it comes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from respool.config import Settings
from respool.history.usage import Charge, Usage
from respool.sessions.core.pricing import with_price
from respool.store.db.transaction import Transaction
from respool.store.tables import imports, ledger, runs
from respool.transcripts.records import NATIVE, CallRecord, Header, ImportBatch

Priced = tuple[CallRecord, Charge]


def priced(settings: Settings, batch: ImportBatch) -> list[Priced]:
    """Our own export has its prices already. This blocks."""
    source, found = batch.session.source, []
    for call in batch.calls:
        charge = Charge(call.model, call.usage, None, call.purpose, call.calls, call.at, call.agent or source)
        charge = replace(charge, recorded_cost_usd=call.cost_usd)
        found.append((call, charge if source == NATIVE else with_price(settings, charge)))
    return found


def not_driven(tx: Transaction, header: Header, calls: list[Priced]) -> list[Priced]:
    """Those that Respool did not bill as they were made. The others are noted, so that no copy of them counts."""
    due = []
    for call, charge in calls:
        if any(each and imports.was_driven(tx, header.source, each, call.at) for each in call.made_in):
            _is_new(tx, header, call)
        else:
            due.append((call, charge))
    return due


def record(
    tx: Transaction,
    settings: Settings,
    header: Header,
    calls: list[Priced],
    session_id: int,
    earlier: Sequence[int],
) -> int:
    """Returns how many rows it added. `earlier` are the sessions that this source's has been before."""
    needs_ledger = any(call.total or header.source == NATIVE for call, _ in calls)
    held = [charge for each in earlier for charge, _ in ledger.charges_of(tx, each)] if needs_ledger else []
    likes, count = Counter(map(likeness, held)), 0
    for call, charge in calls:
        if call.total:
            due = _growth(settings, call, charge, [each for each in held if each.agent == charge.agent])
        elif header.source == NATIVE:
            due = charge if _rank(call) > likes[likeness(charge)] else None
        else:
            due = charge if _is_new(tx, header, call) else None
        if due:
            run = runs.with_uid(tx, call.run) if call.run else None
            ledger.record(tx, [due], session_id, run.id if run and run.session_id == session_id else None)
            count += 1
    return count


def likeness(charge: Charge) -> tuple[object, ...]:
    """The ledger's rows have no ids that outlast a move. An export numbers those that are alike instead."""
    return charge.created_at, charge.model, charge.purpose, charge.usage


def _rank(call: CallRecord) -> int:
    return int(call.id) if call.id.isdecimal() and len(call.id) < 10 else 1


def _is_new(tx: Transaction, header: Header, call: CallRecord) -> bool:
    # OpenClaw's transcripts are Pi's, and one that is moved out of its folder is read as Pi's.
    family = "pi" if header.source == "openclaw" else header.source
    return imports.note_call(
        tx, imports.digest(family, call.id), imports.digest(call.owner) if call.owner else b""
    )


def _growth(settings: Settings, call: CallRecord, total: Charge, held: list[Charge]) -> Charge | None:
    held = [each for each in held if call.total == "session" or each.model == call.model]
    if not held:
        return total
    usage = (total.usage or Usage()).beyond(sum((each.usage or Usage() for each in held), Usage()))
    calls = total.calls and total.calls - sum(each.calls or 0 for each in held)
    cost = call.cost_usd and max(call.cost_usd - sum(each.cost_usd or 0 for each in held), Decimal())
    growth = replace(total, usage=usage, calls=calls, recorded_cost_usd=cost)
    return with_price(settings, growth) if usage != Usage() else None
