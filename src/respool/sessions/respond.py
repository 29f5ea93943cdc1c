"""Creating a Response: find where it continues, check its input, claim a session, and run."""

from dataclasses import dataclass, replace
from functools import partial

from respool.agents.builtin import BuiltinAgent
from respool.context.budget import Meter, refuse_what_cannot_fit
from respool.errors import InvalidRequest
from respool.history import overlap, pairing
from respool.history.entries import AssistantMessage, Message
from respool.history.ids import new_uid, now
from respool.history.runs import Run, Status
from respool.history.sessions import Session
from respool.history.usage import Usage
from respool.models.draft import Listener
from respool.models.request import Setup
from respool.safe_json import JsonObject
from respool.sessions.briefs import to_brief
from respool.sessions.budgets import budget_for
from respool.sessions.fitting import CompactingWindow, FixedWindow
from respool.sessions.live import LiveRun
from respool.sessions.response_journal import ResponseJournal, UnstoredJournal
from respool.sessions.responses import ResponseView, load_response, model_output
from respool.sessions.runtime import Runtime
from respool.store import continuations, entries, idempotency, runs, sessions
from respool.store.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Ask:
    model: str | None
    parent_uid: str | None
    messages: list[Message]
    setup: Setup
    notes: JsonObject
    store: bool = True
    compacts: bool = True
    key: idempotency.Key | None = None


@dataclass(frozen=True, slots=True)
class LiveResponse:
    live: LiveRun
    journal: ResponseJournal
    ask: Ask
    session: Session | None

    def view(self) -> ResponseView:
        """The response as it stands: the same as `load_response` gives, without a read."""
        run, journal = self.live.run, self.journal
        view = ResponseView(run, self.session.uid if self.session else None, self.ask.setup, self.ask.notes)
        if not run.status.is_final:
            return view
        reported = [charge.usage for charge in journal.charges if charge.usage and charge.purpose == "turn"]
        return replace(
            view, output=model_output(journal.added), usage=sum(reported, Usage()) if reported else None
        )


class _AlreadyMade(Exception):
    """An earlier request with the same Idempotency-Key made the run whose uid this carries."""


class _CompactedMeanwhile(Exception):
    """The place to go on from moved, or was erased, between our reading it and our claiming it."""


async def respond(runtime: Runtime, ask: Ask, listener: Listener) -> LiveResponse | ResponseView:
    """Start a response. For a repeated Idempotency-Key, return the first one instead, once it has ended."""
    while True:
        try:
            return await _start(runtime, ask, listener)
        except _CompactedMeanwhile:
            continue
        except _AlreadyMade as made:
            if view := await _first_response(runtime, made.args[0]):
                return view


async def withdraw(runtime: Runtime, response: LiveResponse) -> None:
    """Forget a response that the provider refused at once, and whose id its caller never heard."""
    run = response.live.run
    if response.session and run.end_id == run.start_id and not response.journal.charges:
        await runtime.db.write(lambda tx: _withdraw(tx, run, response.ask))


async def _start(runtime: Runtime, ask: Ask, listener: Listener) -> LiveResponse:
    route = runtime.models.router.resolve(ask.model)
    profile = await runtime.models.profiles.of(route)
    parent, tip_id, incoming = await _starting_point(runtime, ask)
    context, prefix = await runtime.contexts.at(tip_id)
    messages = pairing.pair(pairing.open_calls(context.messages), incoming)
    if profile.stated_window:
        budget = budget_for(ask.setup, profile.stated_window, runtime.settings.compaction)
        refuse_what_cannot_fit(Meter(context.staging(messages), budget))
    run = Run(0, new_uid(), 0, Status.RUNNING, route.name, True, now(), tip_id, tip_id)
    session = None
    if ask.store:
        run, session = await runtime.db.write(lambda tx: _admit(tx, run, ask, parent))
    journal = (ResponseJournal if ask.store else UnstoredJournal)(runtime, run, context, prefix, listener)
    journal.add(*messages)
    window = (CompactingWindow if ask.compacts else FixedWindow)(runtime, journal, route, profile, ask.setup)
    agent = BuiltinAgent(runtime.models, route, window)
    return LiveResponse(LiveRun(runtime, journal, partial(agent.run, journal)), journal, ask, session)


async def _starting_point(runtime: Runtime, ask: Ask) -> tuple[Run | None, int | None, list[Message]]:
    """The parent, the entry to go on from, and the new input. A compaction under way there is waited for."""
    while ask.parent_uid is not None:
        parent, tip_id, incoming = await runtime.db.read(lambda tx: _locate(tx, ask))
        if not await runtime.turnstile.wait(tip_id):
            return parent, tip_id, incoming
    return None, None, ask.messages


def _locate(tx: Transaction, ask: Ask) -> tuple[Run, int | None, list[Message]]:
    parent = runs.find(tx, ask.parent_uid or "")
    if parent is None or not parent.is_response:
        raise _bad_parent("There is no stored response with this id.", "previous_response_not_found")
    if parent.status is not Status.COMPLETED:
        state = (
            "has not finished"
            if parent.status is Status.RUNNING
            else "did not complete: continue from its parent"
        )
        raise _bad_parent(f"The previous response {state}.", "previous_response_not_completed")
    return parent, continuations.follow(tx, parent.end_id), _new_input(tx, ask, parent)


def _new_input(tx: Transaction, ask: Ask, parent: Run) -> list[Message]:
    if not any(isinstance(message, AssistantMessage) or message.id for message in ask.messages):
        return ask.messages
    # History that is sent again ends where ours ends, so it is found within about its own length.
    recent = entries.path(tx, parent.end_id, limit=2 * len(ask.messages) + 100)
    known = overlap.item_ids(entry.body for entry in recent)
    return list(overlap.without_overlap(ask.messages, known))


def _admit(tx: Transaction, run: Run, ask: Ask, parent: Run | None) -> tuple[Run, Session]:
    if made := idempotency.lookup(tx, ask.key):
        raise _AlreadyMade(made)
    if continuations.follow(tx, run.start_id) != run.start_id or not entries.exists(tx, run.start_id):
        raise _CompactedMeanwhile
    session = _session_for(tx, run.start_id, parent)
    run = runs.create(tx, replace(run, session_id=session.id), to_brief(ask.setup, ask.notes))
    sessions.update(tx, session.id, active_run_id=run.id, model=run.model)
    idempotency.claim(tx, ask.key, run.uid)
    return run, session


def _session_for(tx: Transaction, tip_id: int | None, parent: Run | None) -> Session:
    """The first request to continue a chain keeps its session. Any other forks, which copies nothing."""
    if parent is None or tip_id is None:
        return sessions.create(tx, "response")
    if session := sessions.idle_at(tx, tip_id):
        return session
    return sessions.branch(tx, sessions.get(tx, parent.session_id), tip_id)


async def _first_response(runtime: Runtime, uid: str) -> ResponseView | None:
    if live := runtime.live.get(uid):
        await live.settled()
    return await runtime.db.read(lambda tx: load_response(tx, uid))


def _withdraw(tx: Transaction, run: Run, ask: Ask) -> None:
    runs.remove(tx, run.id)
    idempotency.release(tx, ask.key)
    sessions.remove_if_unused(tx, run.session_id)


def _bad_parent(message: str, code: str) -> InvalidRequest:
    return InvalidRequest(message, param="previous_response_id", code=code)
