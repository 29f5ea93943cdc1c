"""Creating a Response: find where it continues, check its input, claim a session, and run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from respool.agents.builtin.loop import BuiltinAgent
from respool.context.budget import Meter, refuse_what_cannot_fit
from respool.context.view import Context
from respool.errors import NotFound
from respool.history import pairing
from respool.history.entries import Message
from respool.history.ids import new_uid, now
from respool.history.parts import ToolCall
from respool.history.runs import Ending, Run, Status
from respool.history.sessions import Session
from respool.history.usage import Charge, Usage
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Prefix
from respool.sessions.compaction.unstored import compacted, window_for
from respool.sessions.compaction.window import budget_for
from respool.sessions.core import access
from respool.sessions.core.run_settings import encode_settings
from respool.sessions.node.node import Runtime
from respool.sessions.responses import server_tools, stored
from respool.sessions.responses.admission import AlreadyMade, MovedMeanwhile, Start, admit, starting_point
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.server_tools import Offer
from respool.sessions.responses.stored import ResponseView
from respool.sessions.responses.turn import ResponseJournal, StreamListener, UnstoredJournal
from respool.sessions.runs.live import LiveRun
from respool.store.db.transaction import Transaction
from respool.store.tables import idempotency, keys, ledger, runs, sessions
from respool.tasks import uninterrupted


@dataclass(frozen=True, slots=True)
class Prepared:
    """A request that is fit to run. `messages` are its input, and `pending` the calls that were open before it."""

    route: Route
    profile: Profile
    offer: Offer
    start: Start
    context: Context
    prefix: Prefix
    pending: tuple[ToolCall, ...]
    messages: list[Message]

    def meter(self, runtime: Runtime, window: int | None) -> Meter:
        budget = budget_for(self.offer.setup, window, runtime.settings.compaction)
        return Meter(self.context.staging(self.messages), budget)


@dataclass(frozen=True, slots=True)
class LiveResponse:
    live: LiveRun
    journal: ResponseJournal
    ask: ResponseRequest
    session: Session | None
    opening: ResponseView

    def view(self) -> ResponseView:
        """The response as it stands: the same as `load_response` gives, without a read."""
        journal = self.journal
        reported = [charge.usage for charge in journal.charges if charge.usage and charge.purpose == "turn"]
        usage = sum(reported, Usage()) if reported and self.live.run.status.is_final else None
        return replace(
            self.opening,
            run=self.live.run,
            messages=(*journal.added,),
            compacted=journal.compacted,
            usage=usage,
        )


async def respond(
    runtime: Runtime, ask: ResponseRequest, audience: StreamListener
) -> LiveResponse | ResponseView:
    """Start a response. For a repeated Idempotency-Key, return the first one instead."""
    runtime.require_capacity()
    while True:
        try:
            return await _start(runtime, ask, await prepare(runtime, ask), audience)
        except MovedMeanwhile:
            continue
        except AlreadyMade as made:
            if view := await _first_response(runtime, made.args[0], ask):
                return view


async def prepare(runtime: Runtime, ask: ResponseRequest, *, may_leave_calls_open: bool = False) -> Prepared:
    route = runtime.models.router.resolve(ask.model)
    profile = await runtime.models.profiles.of(route)
    offer = await server_tools.offer_for(runtime, ask, route)
    start = await starting_point(runtime, ask)
    context, prefix = await runtime.contexts.at(start.tip_id)
    pending = pairing.open_calls(context.messages)
    incoming = server_tools.with_answers(offer, ask, pending, start.incoming)
    messages = pairing.pair(pending, incoming, goes_on=may_leave_calls_open)
    return Prepared(route, profile, offer, start, context, prefix, pending, messages)


async def withdraw(runtime: Runtime, response: LiveResponse) -> None:
    """Forget a response that the provider refused at once, and whose id its caller never heard."""
    run = response.live.run
    if response.session and run.end_id == run.start_id and not response.journal.charges:
        await runtime.db.write(lambda tx: _withdraw(tx, run, response))


async def _start(
    runtime: Runtime, ask: ResponseRequest, ready: Prepared, audience: StreamListener
) -> LiveResponse:
    if ready.profile.stated_window:
        refuse_what_cannot_fit(ready.meter(runtime, ready.profile.stated_window))
    tip_id, setup = ready.start.tip_id, ready.offer.setup
    notes = ask.notes | stored.layout(ready.messages, ask.answers)
    run, session = Run(0, new_uid(), 0, Status.RUNNING, ready.route.name, True, now(), tip_id, tip_id), None
    usd_left = await runtime.db.read(access.require_funds) if keys.caller.get() else None
    release = None if ask.store else await _count_unstored(runtime)
    if ask.store:
        run, session = await runtime.db.write(
            lambda tx: admit(tx, runtime, run, encode_settings(setup, notes), ask, ready.start)
        )
    journal = (ResponseJournal if ask.store else UnstoredJournal)(runtime, run, ready.context, ready.prefix)
    journal.open(ready.messages, setup, audience, shows_compaction=ask.compact_at is not None)
    journal.allowance.usd_left = usd_left
    for notice in ready.offer.warnings:
        journal.warn(notice.code, notice.message)
    opening = ResponseView(run, session.uid if session else None, setup, notes, pending=ready.pending)
    live = LiveRun(runtime, journal, partial(_work, runtime, ask, ready, journal))
    if release:
        live.when_settled(release)
    audience.begin(response := LiveResponse(live, journal, ask, session, opening))
    return response


async def _count_unstored(runtime: Runtime) -> Callable[[], None] | None:
    """It leaves no row for its key's limit to count. Returns what takes it off this node's count."""
    if (owner_id := keys.owner_id_of_caller()) is None:
        return None
    runtime.unstored[owner_id] += 1
    release = partial(runtime.unstored.subtract, [owner_id])
    try:
        await runtime.db.read(lambda tx: access.require_room(tx, None, runtime.unstored))
    except BaseException:
        release()
        raise
    return release


async def _work(runtime: Runtime, ask: ResponseRequest, ready: Prepared, journal: ResponseJournal) -> Ending:
    if not ask.generates:
        return Ending(Status.COMPLETED)
    window = window_for(runtime, journal, ready.route, ready.profile, ready.offer.setup, ask)
    runner = server_tools.runner_for(runtime, ready.offer, journal, ready.profile)
    if runner and ask.answers:
        await server_tools.run_approved(runner, journal, ready.pending, ask.answers)
    return await BuiltinAgent(runtime.models, ready.route, window, runner).run(journal)


async def _first_response(runtime: Runtime, uid: str, ask: ResponseRequest) -> ResponseView | None:
    """None if it was withdrawn meanwhile, which frees the key."""

    def read(tx: Transaction) -> ResponseView | None:
        view = stored.load_response(tx, uid)
        if view is None and idempotency.lookup(tx, ask.key) == uid:
            message = "The response that this Idempotency-Key made has been deleted."
            raise NotFound(message, param="Idempotency-Key", code="response_not_found")
        return view

    if not ask.is_background:
        await stored.settled(runtime, uid)
    return await runtime.db.read(read)


def _withdraw(tx: Transaction, run: Run, response: LiveResponse) -> None:
    runs.remove(tx, run.id)
    idempotency.release(tx, response.ask.key)
    if response.ask.conversation_uid is None:
        sessions.remove_if_unused(tx, run.session_id)


@dataclass(frozen=True, slots=True)
class Compacted:
    messages: tuple[Message, ...]
    usage: Usage


async def count_tokens(runtime: Runtime, ask: ResponseRequest) -> int:
    """The provider's last count in the chain, and an estimate of the rest."""
    ready = await prepare(runtime, ask, may_leave_calls_open=True)
    return ready.meter(runtime, ready.profile.window).total


async def compact_for_caller(runtime: Runtime, ask: ResponseRequest) -> Compacted:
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
