"""Imported usage. Each real model call reaches the ledger once, however often and by whatever file it comes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import compress, groupby

from respool.config import Settings
from respool.history.usage import STANDARD, Charge, Terms, Usage
from respool.sessions.core.pricing import with_price
from respool.store.db.transaction import Transaction
from respool.store.tables import imported_calls, imports, ledger, runs
from respool.store.tables.imported_calls import Amount, Amounts
from respool.transcripts.records import NATIVE, CallRecord, Header, ImportBatch

Priced = tuple[CallRecord, Charge]


def priced(settings: Settings, batch: ImportBatch) -> list[Priced]:
    """Our own export has its prices already. This blocks."""
    source, found = batch.session.source, []
    for call in batch.calls:
        terms = Terms(longest_prompt=0) if call.total else call.terms or STANDARD
        agent = call.agent or source
        charge = Charge(
            call.model, call.usage, None, call.purpose, call.calls, call.at, agent, call.cost_usd, terms
        )
        found.append((call, charge if source == NATIVE else with_price(settings, charge)))
    return found


def were_driven(tx: Transaction, header: Header, calls: Sequence[CallRecord]) -> list[bool]:
    """For each call, whether Respool billed it as it was made."""
    named = {each for call in calls for each in call.made_in if each}
    driven = {each for each in named if imports.was_ever_driven(tx, header.source, each)}
    return [
        any(
            imports.was_driven(tx, header.source, each, call.at) for each in driven.intersection(call.made_in)
        )
        for call in calls
    ]


def not_driven(tx: Transaction, header: Header, calls: list[Priced]) -> list[Priced]:
    """Those that Respool did not bill as they were made. The others are noted, so that no copy of them counts."""
    driven = were_driven(tx, header, [call for call, _ in calls])
    _unbilled(tx, header, list(compress(calls, driven)))
    return [each for each, was_driven in zip(calls, driven, strict=True) if not was_driven]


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
    likes = Counter(map(likeness, held))
    unbilled = iter(
        _unbilled(tx, header, [each for each in calls if not each[0].total and header.source != NATIVE])
    )
    rows: list[Priced] = []
    for call, charge in calls:
        if call.total:
            due = _growth(settings, call, charge, [each for each in held if each.agent == charge.agent])
        elif header.source == NATIVE:
            due = charge if _rank(call) > likes[likeness(charge)] else None
        else:
            due = next(unbilled)
        if due:
            rows.append((call, due))
    for (run_uid, user), alike in groupby(rows, lambda row: (row[0].run, row[0].user)):
        run = runs.with_uid(tx, run_uid) if run_uid else None
        run_id = run.id if run and run.session_id == session_id else None
        ledger.record(tx, [charge for _, charge in alike], session_id, run_id, end_user=user)
    return len(rows)


def likeness(charge: Charge) -> tuple[object, ...]:
    """The ledger's rows have no ids that outlast a move. An export numbers those that are alike instead."""
    return charge.created_at, charge.model, charge.purpose, charge.usage


def _rank(call: CallRecord) -> int:
    return int(call.id) if call.id.isdecimal() and len(call.id) < 10 else 1


def _unbilled(tx: Transaction, header: Header, calls: list[Priced]) -> list[Charge | None]:
    """What the ledger lacks of each call: all, its growth or nothing. They count as billed from here on."""
    named = {each for call, _ in calls for each in (call.id, call.part_of) if each is not None}
    keys = {each: _key(header, each) for each in named}
    known = Amounts(tx, keys.values())
    lacking = [_lacking(tx, known, keys, call, charge) for call, charge in calls]
    known.save()
    return lacking


def _lacking(
    tx: Transaction, known: Amounts, keys: dict[str, bytes], call: CallRecord, charge: Charge
) -> Charge | None:
    call_key, owner = keys[call.id], imports.digest(call.owner) if call.owner else b""
    amounts, whole = known.of(call_key), Amount(charge.usage or Usage(), charge.cost_usd)
    if owner not in amounts:
        known.note(call_key, owner, whole)
        is_copy = bool(amounts) and (not owner or b"" in amounts)
        is_in_older_total = call.part_of is not None and None in known.of(keys[call.part_of]).values()
        return None if is_copy or is_in_older_total else charge
    if call.began is None:
        return None
    billed = amounts[owner] or _billed_by_older_version(tx, charge, call.began) or whole
    # A copy in a side conversation may have other counts of input. Only a call that went on has more output.
    has_grown = whole.usage.output > billed.usage.output
    if has_grown or amounts[owner] is None:
        known.note(call_key, owner, whole if has_grown else billed)
    return _beyond(charge, billed) if has_grown else None


def _key(header: Header, call_id: str) -> bytes:
    # OpenClaw's transcripts are Pi's, and one that is moved out of its folder is read as Pi's.
    return imports.digest("pi" if header.source == "openclaw" else header.source, call_id)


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
