"""Picks up what the last server left unfinished, before any new work begins."""

from functools import partial

from respool.context.view import Context
from respool.history.entries import Outcome
from respool.history.runs import INTERRUPTED, Ending, Run, Status
from respool.history.sessions import Session
from respool.history.usage import Charge
from respool.models.request import Prefix
from respool.sessions.live import LiveRun
from respool.sessions.response_journal import ResponseJournal
from respool.sessions.runtime import Runtime
from respool.sessions.staffing import carry_out
from respool.sessions.turn import NativeTurn
from respool.store import ledger, runs, sessions
from respool.store.transaction import Transaction


async def recover(runtime: Runtime) -> None:
    def read(tx: Transaction) -> list[tuple[Run, Session]]:
        return [(run, sessions.get(tx, run.session_id)) for run in runs.unfinished(tx)]

    unfinished = await runtime.db.read(read)
    for run, session in unfinished:
        if run.is_response:
            await _interrupt_response(runtime, run, session)
        elif run.status is not Status.QUEUED:
            await _pick_up(runtime, run, session)
    for session_id in {run.session_id for run, _ in unfinished}:
        runtime.scheduler.wake(session_id)


async def _interrupt_response(runtime: Runtime, run: Run, session: Session) -> None:
    journal = ResponseJournal(runtime, run, Context(run.end_id), Prefix())
    journal.base_id = session.head_id

    async def interrupt() -> Ending:
        journal.bill(Charge(run.model))  # its model call was under way, and what that used was never reported
        return INTERRUPTED

    await LiveRun(runtime, journal, interrupt).settled()


async def _pick_up(runtime: Runtime, run: Run, session: Session) -> None:
    turn = NativeTurn(runtime, session, run, *await runtime.contexts.at(run.end_id))
    if run.status is Status.WAITING:
        used = await runtime.db.read(lambda tx: ledger.total(tx, ledger.Selection(session.id, run.id)))
        turn.allowance.steps = used.calls
        turn.allowance.spend(used.usage, used.cost_usd)
        LiveRun(runtime, turn, partial(carry_out, runtime, turn))
    else:
        await LiveRun(runtime, turn, partial(_interrupt_turn, turn)).settled()


async def _interrupt_turn(turn: NativeTurn) -> Ending:
    if turn.run.end_id != turn.run.start_id and not turn.open_calls():
        turn.bill(Charge(turn.run.model))  # as for a Response
    await turn.close_calls(Outcome.UNKNOWN)
    turn.add(*await turn.steering())
    return INTERRUPTED
