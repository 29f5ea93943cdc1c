"""Creating a Response: find where it continues, check its input, have it admitted, and run it.

A door translates its request into a `ResponseRequest`, calls `Responder.respond`, and renders the view.
"""

import asyncio
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

from respool.config.limits import Limits
from respool.context.budget import Meter
from respool.context.view import Context
from respool.errors import InvalidRequest, NotFound
from respool.history import pairing
from respool.history.entries import Message, are_large
from respool.history.immutable import immutable, replace
from respool.history.parts import Blob
from respool.history.runs import CLIENT_LEFT, INTERRUPTED, Ending, Run, Status, new_response_run
from respool.history.sessions import Session
from respool.history.usage import Charge, Usage
from respool.history.users import digest_of, stored_name
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Prefix, Request, Setup
from respool.safe_json import JsonObject
from respool.sessions.compaction import unstored
from respool.sessions.compaction.compactor import Compactor
from respool.sessions.compaction.window import CompactionPolicy, estimate_for
from respool.sessions.core import access
from respool.sessions.core.run_settings import ResponseDetails, encode_settings
from respool.sessions.core.spending import Estimate, Hold, admit_request, when_there_is_room
from respool.sessions.journal.heads import HeadMoved
from respool.sessions.journal.journal import Journal, Journals
from respool.sessions.responses import server_tools, stored
from respool.sessions.responses.background import BackgroundTurn
from respool.sessions.responses.recent import RecentResponses
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.resent import Placer
from respool.sessions.responses.saved import encode, saved_form
from respool.sessions.responses.server_tools import Offer
from respool.sessions.responses.start import AlreadyMade, Placed, Start, session_for, starting_point
from respool.sessions.responses.stored import ResponseView
from respool.sessions.responses.turn import LiveResponse, ResponseTurn, StreamListener
from respool.sessions.runs.admission import Admission
from respool.sessions.runs.builtin import BuiltinAgents
from respool.sessions.runs.live import LiveRuns
from respool.store.ahead import written_ahead
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.packing import LARGE_BYTES
from respool.store.db.transaction import Transaction
from respool.store.tables import erasures, idempotency, outbox, resumable, runs, sessions
from respool.store.tables.runs import EncodedSettings

# A response's steps are model calls between tools that run here. Nobody is watching who could stop a loop.
MAX_STEPS = 50
_FEW_TOOLS = 32


@immutable
class _Prepared:
    """A request that is fit to run."""

    request: ResponseRequest
    route: Route
    profile: Profile
    offer: Offer
    placed: Placed


@dataclass(frozen=True, slots=True)
class Responder:
    """Answers a request for a Response, or measures or compacts its context without answering."""

    admission: Admission
    live: LiveRuns
    journals: Journals
    compactor: Compactor
    builtin: BuiltinAgents
    recent: RecentResponses = field(default_factory=RecentResponses)

    async def respond(
        self, db: Database, request: ResponseRequest, listener: StreamListener
    ) -> LiveResponse | ResponseView:
        """Start a response. For a repeated Idempotency-Key, return the first one instead."""

        async def start() -> LiveResponse:
            if guess := self._guess(db, request):
                with suppress(InvalidRequest):  # the store may have an earlier reason to refuse it
                    return await self._start(db, await self._prepare(db, request, guess), listener)
            return await self._start(db, await self._prepare(db, request), listener)

        self.admission.require_capacity()
        while True:
            try:
                return await when_there_is_room(db, start)
            except HeadMoved:
                continue
            except AlreadyMade as made:
                if view := await self._first_response(db, made.args[0], request):
                    return view

    async def count_tokens(self, db: Database, request: ResponseRequest) -> int:
        """The provider's last count in the chain, and an estimate of the rest."""
        ready = await self._prepare(db, request, only_measures=True)
        return self._meter(ready).total

    async def providers_count(self, db: Database, request: ResponseRequest) -> JsonObject | None:
        """What the provider itself counts, if it takes the request as it was written."""
        access.require_model(db.caller, self.builtin.models.router, request.model)
        route, _ = await self.builtin.model(request.model)
        return await self.builtin.models.count_tokens(route, Request(request.setup, tuple(request.messages)))

    async def compact(self, db: Database, request: ResponseRequest) -> tuple[tuple[Message, ...], Usage]:
        """The messages that stand for a request's context, which may be the same. Only the cost is stored."""
        ready = await self._prepare(db, request, only_measures=True)
        compactor, meter = self.compactor, self._meter(ready)
        candidate = await compactor.plan(db, None, meter, "manual")
        if candidate is None:
            return meter.context.messages, Usage()
        compaction, usage = await compactor.on_request(
            db, candidate, ready.route, ready.placed.start.session_id, end_user=request.end_user
        )
        return unstored.spelled_out(compaction, meter) if compaction else meter.context.messages, usage

    async def interrupt(self, db: Database, session: Session, run: Run) -> None:
        """End a response whose server has gone."""

        async def work() -> Ending:
            journal.bill(
                Charge(run.model)
            )  # its model call was under way, and what that used was never reported
            return INTERRUPTED

        journal = Journal(self.journals, db, run, Context(run.end_id), Prefix(), self.limits())
        journal.head_id = session.head_id
        request = ResponseRequest(run.model, [], Setup(), ResponseDetails())
        await self.live.start(ResponseTurn(journal, request, request.setup, StreamListener()), work).settled()

    def _guess(self, db: Database, request: ResponseRequest) -> Start | None:
        """Where a chain goes on, if that and its context are known without a read."""
        guess = self.recent.take(db.caller, request)
        if guess is None or self.compactor.locks.is_busy(guess.tip_id):
            return None
        return guess if self.journals.contexts.has(guess.tip_id) else None

    async def _prepare(
        self,
        db: Database,
        request: ResponseRequest,
        guess: Start | None = None,
        *,
        only_measures: bool = False,
    ) -> _Prepared:
        access.require_model(db.caller, self.builtin.models.router, request.model)
        if request.setup.verbatim:
            access.require_no_other_models(db.caller, request.setup.verbatim.body)
        route, profile = await self.builtin.model(request.model)
        offer = await server_tools.offer_for(db, self.builtin, request, route, profile)
        if request.store and request.holds_history and not only_measures:
            placed = await self._place_history(db, request, offer, profile)
        else:
            start = guess or await starting_point(db, self.compactor.locks, request)
            context, prefix = await self.journals.contexts.at(start.tip_id)
            pending = pairing.open_calls(context.messages)
            incoming = server_tools.with_answers(offer, request, pending, start.incoming)
            placed = Placed(
                start, context, prefix, pending, pairing.pair(pending, incoming, goes_on=only_measures)
            )
        if are_large(placed.messages):  # each message keeps its weight
            await asyncio.to_thread(placed.context.staging, placed.messages)
        if placed.start.opening is not None:
            offer.setup = replace(offer.setup, opening=placed.start.opening)
        return _Prepared(request, route, profile, offer, placed)

    async def _place_history(
        self, db: Database, request: ResponseRequest, offer: Offer, profile: Profile
    ) -> Placed:
        def is_due(context: Context) -> bool:
            return bool(profile.window) and self.builtin.meter(context, offer.setup, profile).is_due

        messages = pairing.pair((), server_tools.with_answers(offer, request, (), request.messages))
        return await Placer(db, self.journals.contexts, self.compactor.locks, request, messages).place(is_due)

    def _meter(self, ready: _Prepared) -> Meter:
        placed = ready.placed
        return self.builtin.meter(
            placed.context.staging(placed.messages), ready.offer.models_setup, ready.profile
        )

    async def _start(self, db: Database, ready: _Prepared, listener: StreamListener) -> LiveResponse:
        request, setup, placed = ready.request, ready.offer.setup, ready.placed
        meter = self._meter(ready)
        self.builtin.refuse_what_cannot_fit(meter.context, setup, ready.profile)
        approved = tuple(call_id for call_id, answer in request.answers.items() if answer.is_allowed)
        details = replace(
            request.details, inputs=len(placed.messages), approved=approved, resent=placed.resent.known
        )
        run = new_response_run(ready.route.name, placed.start.tip_id)
        estimate = estimate_for(ready.route, ready.profile, setup, meter)
        session_uid = release = None
        saved = saved_form(request, placed, ready.offer.warnings) if details.background else None
        if request.store:
            encoded = await asyncio.to_thread(encode, saved) if saved else None
            settings, bulk = await _encoded_settings(setup, details)
            admit = partial(
                self._admit, ready=ready, run=run, settings=settings, estimate=estimate, saved=encoded
            )
            async with written_ahead(db, others=[*bulk, encoded] if encoded else bulk):
                run, session_uid, hold = await db.write(admit)
        else:
            if (parent_id := placed.start.session_id) and not request.end_user:
                parent = await db.read(partial(sessions.get, session_id=parent_id))
                request = replace(request, end_user=parent.end_user)
            release = await self.admission.admit_unstored(db)
            with ExitStack() as unless_admitted:
                unless_admitted.callback(release)
                hold = await admit_request(db, run.uid, estimate, None, request.end_user)
                unless_admitted.pop_all()

        journal = Journal(self.journals, db, run, placed.context, placed.prefix, self.limits())
        journal.billing.end_user = request.end_user
        journal.has_tree_context = placed.has_tree_context
        journal.add_input(placed.messages)
        journal.billing.take_over(hold)
        for notice in ready.offer.warnings:
            journal.warn(notice.code, notice.message)
        new_turn = partial(BackgroundTurn, saved=saved) if saved else ResponseTurn
        turn = new_turn(journal, request, setup, listener, placed.resent.digest)
        live = self.live.start(turn, partial(self._work, turn, ready, approved))
        if ready.offer.private:
            live.when_settled(partial(self.builtin.mcp.release, ready.offer.private))
        if release:
            live.when_settled(release)
        opening = ResponseView(run, session_uid, setup, details, pending=placed.pending)
        response = LiveResponse(live, turn, request, opening)
        if request.store:
            live.when_settled(partial(self.recent.note, db.caller, response))
        listener.begin(response)
        return response

    def _admit(
        self,
        tx: Transaction,
        ready: _Prepared,
        run: Run,
        settings: EncodedSettings,
        estimate: Estimate,
        saved: Blob | None,
    ) -> tuple[Run, str, Hold]:
        if made := idempotency.lookup(tx, ready.request.key):
            raise AlreadyMade(made)
        session = session_for(tx, ready.request, ready.placed.start)
        end_user = stored_name(ready.request.end_user)
        hold = self.admission.admit_input(tx, session, end_user).hold(run.uid, estimate)
        run = self.admission.store(tx, session, run, settings)
        if end_user and session.end_user is None:
            sessions.amend(tx, session.id, end_user=end_user)
        elif end_user and session.end_user != end_user:
            erasures.note_guest(tx, run.id, digest_of(end_user))
        idempotency.claim(tx, ready.request.key, run.uid)
        if saved:
            resumable.create(tx, run.id, saved)
        return run, session.uid, hold

    def limits(self) -> Limits:
        limits = self.builtin.settings.limits
        return limits.model_copy(update={"steps": MAX_STEPS}) if limits.steps > MAX_STEPS else limits

    async def _work(self, turn: ResponseTurn, ready: _Prepared, approved: tuple[str, ...]) -> Ending:
        journal, offer, placed = turn.journal, ready.offer, ready.placed
        if not ready.request.generates:
            return Ending(Status.COMPLETED)
        tools = server_tools.tools_to_run(journal.db, offer, journal.run.session_id)
        model = ready.route, ready.profile
        policy = ready.request.compaction if placed.has_tree_context else CompactionPolicy(is_on=False)
        agent = self.builtin.build(
            turn, journal, model, offer.models_setup, tools, policy, placed.resent.messages
        )
        if agent.tools and approved:
            asked = server_tools.last_calls(placed.pending, journal.staged)
            calls = [call for call in asked if call.call_id in approved]
            for call in calls:
                await agent.tools.answer(call, len(calls), turn.fill_in)
        return await agent.run(turn)

    async def _first_response(self, db: Database, uid: str, request: ResponseRequest) -> ResponseView | None:
        """None if the key is free again: the response was withdrawn, or its caller was told to try again."""

        def read(tx: Transaction) -> ResponseView | None:
            view = stored.load_response(tx, uid)
            if view is None and idempotency.lookup(tx, request.key) == uid:
                message = "The response that this Idempotency-Key made has been deleted."
                raise NotFound(message, param="Idempotency-Key", code="response_not_found")
            return view

        if not request.details.background:
            await stored.settled(db, self.live, uid)
        view = await db.read(read)
        if view and _runs_again(request, view):
            await db.write(lambda tx: idempotency.release(tx, request.key, uid))
            return None
        return view


def _runs_again(request: ResponseRequest, first: ResponseView) -> bool:
    """Whether a retry gets a new attempt. The first one's error would refuse it for as long as its key lasts."""
    if first.has_run_tools or request.details.background:
        return False
    if first.run.code == StorageUnavailable.CODE:
        return True
    return request.fails_as_error and (first.met_outage or first.run.code == CLIENT_LEFT.code)


async def _encoded_settings(setup: Setup, details: ResponseDetails) -> tuple[EncodedSettings, list[Blob]]:
    """Large ones come with their blobs, to be written ahead."""
    if len(setup.instructions or "") <= LARGE_BYTES and len(setup.tools) <= _FEW_TOOLS:
        return encode_settings(setup, details), []
    settings = await asyncio.to_thread(encode_settings, setup, details)
    return settings, await asyncio.to_thread(settings.as_blobs)


async def withdraw(response: LiveResponse) -> None:
    """Forget a response that the provider refused at once, and whose id its caller never heard."""

    def write(tx: Transaction) -> None:
        runs.remove(tx, run.id)
        outbox.withdraw(tx, run.uid)
        idempotency.release(tx, response.request.key, run.uid)
        if (
            response.request.conversation_uid is None
            and sessions.get(tx, run.session_id).origin == "response"
        ):
            sessions.remove_if_unused(tx, run.session_id)

    run, journal = response.live.run, response.turn.journal
    if journal.is_stored and run.end_id == run.start_id and not journal.charges:
        await journal.db.write(write)
