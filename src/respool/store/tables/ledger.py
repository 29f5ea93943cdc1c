"""The ledger: one row for each real model call. It only grows."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from respool.history.budgets import Amount
from respool.history.ids import now
from respool.history.usage import Charge, Usage
from respool.store.db.transaction import Transaction
from respool.store.tables import budgets, end_users, ledger_totals, spending

SUM_EVERY_ROWS = 512

# A row can never be taken back, and one absurd figure would make every later sum overflow.
_MAX_COUNT = 10**12
_MAX_COST_USD = 9_000_000
_MAX_TIME = 10**14
# The two are part of an index's key, which PostgreSQL limits to some 2,700 bytes.
_MAX_AGENT_LENGTH, _MAX_MODEL_LENGTH = 64, 512
_UNKNOWN = dict.fromkeys(ledger_totals.TOKENS)


def record(
    tx: Transaction,
    charges: Sequence[Charge],
    session_id: int | None,
    run_id: int | None,
    agent: str = "builtin",
    end_user: str | None = None,
) -> None:
    """A figure that cannot be true is recorded as unknown. `end_user` is by default the session's."""
    if not charges:
        return
    payer = budgets.payer_of(tx, session_id, end_user)
    user_digest = end_users.note(tx, payer.end_user, payer.owner_id) if payer.end_user else None
    spent, rows = [], []
    for charge in charges:
        cost, tokens = _pico_usd(charge), _tokens(charge.usage)
        created_at = _positive(charge.created_at, _MAX_TIME) or now()
        used = charge.usage.prompt + charge.usage.output if charge.usage and tokens is not _UNKNOWN else 0
        spent.append((created_at, Amount(_usd(cost) or Decimal(0), used), charge.calls == 1))
        row = {
            "created_at": created_at,
            "session_id": session_id,
            "run_id": run_id,
            "owner_id": payer.owner_id,
            "user_digest": user_digest,
            "agent": (charge.agent or agent)[:_MAX_AGENT_LENGTH],
            "model": charge.model[:_MAX_MODEL_LENGTH],
            "purpose": charge.purpose,
            "calls": 0 if charge.calls == 0 else _positive(charge.calls, _MAX_COUNT),
            "cost_pico_usd": cost,
        }
        rows.append({**row, **tokens})
    *earlier, last = rows
    tx.insert_all(f"ledger ({', '.join(last)})", [tuple(row.values()) for row in earlier])
    if tx.insert("ledger", **last) % SUM_EVERY_ROWS < len(rows):
        ledger_totals.update_sums(tx)
    spending.count(tx, payer, spent)


def charges_of(tx: Transaction, session_id: int) -> list[tuple[Charge, int | None, str | None]]:
    """Each row of a session, with its run and its end user's name, unless that has been erased."""
    user = (
        "(SELECT name FROM end_users u WHERE u.digest = ledger.user_digest AND u.owner_id = ledger.owner_id)"
    )
    tokens = ", ".join(ledger_totals.TOKENS)
    columns = f"model, purpose, calls, created_at, agent, cost_pico_usd, run_id, {user}, {tokens}"
    rows = tx.rows(f"SELECT {columns} FROM ledger WHERE session_id = ? ORDER BY id", session_id)
    return [
        (Charge(model, _usage(counts), _usd(cost), purpose, calls, created_at, agent), run_id, end_user)
        for model, purpose, calls, created_at, agent, cost, run_id, end_user, *counts in rows
    ]


def prompt_sizes(tx: Transaction, run_id: int, agent: str, until: int | None) -> tuple[int, int] | None:
    """The input of a run's last call up to `until`, and that of its session's first call.

    Only the model that the run began with counts: others work on the side.
    """
    session_id = tx.value("SELECT session_id FROM runs WHERE id = ?", run_id) or 0
    prompt = "input_tokens + cache_read_tokens + cache_write_tokens"
    counted = (
        f"FROM ledger WHERE session_id = ? AND agent = ? AND purpose = 'turn' AND calls = 1 AND {prompt} > 0"
    )
    sql = f"SELECT model, {prompt} {counted} AND run_id = ? AND created_at <= ? ORDER BY created_at, id"
    calls = tx.rows(sql, session_id, agent, run_id, until or _MAX_TIME)
    if not calls:
        return None
    last = [size for model, size in calls if model == calls[0][0]][-1]
    return last, tx.value(f"SELECT {prompt} {counted} ORDER BY run_id, id LIMIT 1", session_id, agent)


def billed_session_id(tx: Transaction, uid: str) -> int | None:
    """Also that of a deleted session, whose row stays for the ledger's sake."""
    session_id: int | None = tx.value(f"SELECT id FROM sessions WHERE uid = ? AND {tx.owns('sessions')}", uid)
    return session_id


def _usage(counts: Sequence[int]) -> Usage | None:
    return None if None in counts else Usage(*counts)


def _usd(pico_usd: int | None) -> Decimal | None:
    return None if pico_usd is None else Decimal(pico_usd).scaleb(-12)


def _positive(number: int | None, limit: int) -> int | None:
    return number if number is not None and 0 < number <= limit else None


def _pico_usd(charge: Charge) -> int | None:
    for cost in (charge.recorded_cost_usd, charge.cost_usd):
        if cost is not None and cost.is_finite() and 0 <= cost <= _MAX_COST_USD:
            return round(cost.scaleb(12))
    return None


def _tokens(usage: Usage | None) -> Mapping[str, int | None]:
    if usage is None or not 0 <= min(usage.counts) <= max(usage.counts) <= _MAX_COUNT:
        return _UNKNOWN
    return dict(zip(ledger_totals.TOKENS, usage.counts, strict=True))
