"""What can be asked about a request's context without answering it: its size, and a smaller form of it."""

from dataclasses import dataclass

from respool.history.entries import Message
from respool.history.usage import Charge, Usage
from respool.sessions import access
from respool.sessions.responding.ask import Ask
from respool.sessions.responding.respond import prepare
from respool.sessions.responding.windows import compacted
from respool.sessions.runtime import Runtime
from respool.store import ledger
from respool.tasks import uninterrupted


@dataclass(frozen=True, slots=True)
class Compacted:
    messages: tuple[Message, ...]
    usage: Usage


async def count_tokens(runtime: Runtime, ask: Ask) -> int:
    """The provider's last count in the chain, and an estimate of the rest."""
    ready = await prepare(runtime, ask, may_leave_calls_open=True)
    return ready.meter(runtime, ready.profile.window).total


async def compact_for_caller(runtime: Runtime, ask: Ask) -> Compacted:
    """Nothing is stored but the cost. A context that cannot shrink comes back as it is."""
    await runtime.db.read(access.require_funds)
    ready = await prepare(runtime, ask, may_leave_calls_open=True)
    meter, charges = ready.meter(runtime, ready.profile.window), list[Charge]()
    try:
        messages = await compacted(runtime, meter, "manual", ready.route, charges.append)
    finally:
        if charges:
            await uninterrupted(
                runtime.db.write(lambda tx: ledger.record(tx, charges, ready.start.session_id, None))
            )
    return Compacted(
        messages or meter.context.messages, sum((each.usage or Usage() for each in charges), Usage())
    )
