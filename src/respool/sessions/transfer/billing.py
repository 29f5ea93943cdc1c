"""Imported usage. Each real model call reaches the ledger once, however often and by whatever file it comes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from respool.config import Settings
from respool.history.usage import STANDARD, Charge, Terms, Usage
from respool.sessions.core.pricing import with_price
from respool.store.db.transaction import Transaction
from respool.store.tables import imported_calls, imports, ledger, runs
from respool.store.tables.imported_calls import Amount
from respool.transcripts.records import NATIVE, CallRecord, Header, ImportBatch

Priced = tuple[CallRecord, Charge]


def priced(settings: Settings, batch: ImportBatch) -> list[Priced]:
    """Our own export has its prices already. This blocks."""
    source, found = batch.session.source, []
    for call in batch.calls:
        charge = Charge(call.model, call.usage, None, call.purpose, call.calls, call.at, call.agent or source)
        terms = Terms(longest_prompt=0) if call.total else call.terms or STANDARD
        charge = replace(charge, recorded_cost_usd=call.cost_usd, terms=terms)
        found.append((call, charge if source == NATIVE else with_price(settings, charge)))
    return found


def was_driven(tx: Transaction, header: Header, call: CallRecord) -> bool:
    return any(each and imports.was_driven(tx, header.source, each, call.at) for each in call.made_in)


def not_driven(tx: Transaction, header: Header, calls: list[Priced]) -> list[Priced]:
    """Those that Respool did not bill as they were made. The others are noted, so that no copy of them counts."""
    due = []
    for call, charge in calls:
        if was_driven(tx, header, call):
            _unbilled(tx, header, call, charge)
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
    held = [charge for each in earlier for charge, *_ in ledger.charges_of(tx, each)] if needs_ledger else []
    likes, count = Counter(map(likeness, held)), 0
    for call, charge in calls:
        if call.total:
            due = _growth(settings, call, charge, [each for each in held if each.agent == charge.agent])
        elif header.source == NATIVE:
            due = charge if _rank(call) > likes[likeness(charge)] else None
        else:
            due = _unbilled(tx, header, call, charge)
        if due:
            run = runs.with_uid(tx, call.run) if call.run else None
            run_id = run.id if run and run.session_id == session_id else None
            ledger.record(tx, [due], session_id, run_id, end_user=call.user)
            count += 1
    return count


def likeness(charge: Charge) -> tuple[object, ...]:
    """The ledger's rows have no ids that outlast a move. An export numbers those that are alike instead."""
    return charge.created_at, charge.model, charge.purpose, charge.usage


def _rank(call: CallRecord) -> int:
    return int(call.id) if call.id.isdecimal() and len(call.id) < 10 else 1


def _unbilled(tx: Transaction, header: Header, call: CallRecord, charge: Charge) -> Charge | None:
    """What the ledger lacks of a call: all, its growth or nothing. It counts as billed from here on."""
    call_key, owner = _key(header, call.id), imports.digest(call.owner) if call.owner else b""
    amounts, whole = imported_calls.amounts_of(tx, call_key), Amount(charge.usage or Usage(), charge.cost_usd)
    if owner not in amounts:
        imported_calls.note(tx, call_key, owner, whole)
        is_copy = bool(amounts) and (not owner or b"" in amounts)
        return None if is_copy or _is_in_older_total(tx, header, call) else charge
    if call.began is None:
        return None
    billed = amounts[owner] or _billed_by_older_version(tx, charge, call.began) or whole
    # A copy in a side conversation may have other counts of input. Only a call that went on has more output.
    has_grown = whole.usage.output > billed.usage.output
    if has_grown or amounts[owner] is None:
        imported_calls.note(tx, call_key, owner, whole if has_grown else billed)
    return _beyond(charge, billed) if has_grown else None


def _key(header: Header, call_id: str) -> bytes:
    # OpenClaw's transcripts are Pi's, and one that is moved out of its folder is read as Pi's.
    return imports.digest("pi" if header.source == "openclaw" else header.source, call_id)


def _is_in_older_total(tx: Transaction, header: Header, call: CallRecord) -> bool:
    if call.part_of is None:
        return False
    return None in imported_calls.amounts_of(tx, _key(header, call.part_of)).values()


def _billed_by_older_version(tx: Transaction, charge: Charge, began: int) -> Amount | None:
    """Its row is known only by its time and its prompt. Of several, the largest leaves nothing to bill twice."""
    prompts = (0, (charge.usage or Usage()).prompt)
    rows = imported_calls.of_claude_in_ledger(tx, charge, began)
    alike = [each for each in rows if each.usage.prompt in prompts]
    return max(alike, key=lambda each: each.usage.output, default=None)


def _beyond(charge: Charge, billed: Amount) -> Charge:
    """A row for a call's growth. Its cost is a difference of whole prices, since rates depend on the whole."""
    paid = Decimal(0) if billed.usage == Usage() else billed.cost_usd
    cost = None if charge.cost_usd is None or paid is None else max(charge.cost_usd - paid, Decimal(0))
    usage = (charge.usage or Usage()).beyond(billed.usage)
    return replace(charge, usage=usage, cost_usd=cost, recorded_cost_usd=None, calls=0)


def _growth(settings: Settings, call: CallRecord, total: Charge, held: list[Charge]) -> Charge | None:
    held = [each for each in held if call.total == "session" or each.model == call.model]
    if not held:
        return total
    usage = (total.usage or Usage()).beyond(sum((each.usage or Usage() for each in held), Usage()))
    calls = total.calls and total.calls - sum(each.calls or 0 for each in held)
    cost = call.cost_usd and max(call.cost_usd - sum(each.cost_usd or 0 for each in held), Decimal())
    growth = replace(total, usage=usage, calls=calls or None, recorded_cost_usd=cost)
    return with_price(settings, growth) if usage != Usage() else None
