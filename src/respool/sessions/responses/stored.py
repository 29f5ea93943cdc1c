"""A Response is a view of a run. This is that view, and what can be done to a stored one."""

from respool.errors import Conflict, InvalidRequest, NotFound
from respool.history.entries import Entry, Message, Outcome, ToolResult, UserMessage, opening_of, shown_blobs
from respool.history.immutable import immutable
from respool.history.items import Item, items_of, with_ids
from respool.history.parts import Text, ToolCall
from respool.history.runs import FALLBACK_USED, STOPPED, Run, Status
from respool.history.usage import Usage
from respool.models.errors import Fault
from respool.models.request import Setup
from respool.sessions.core.contexts import load_context
from respool.sessions.core.run_settings import ResponseDetails, decode_settings
from respool.sessions.runs.live import LiveRuns
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, entries, erasures, ledger_totals, open_steps, runs, sessions


@immutable
class ResponseView:
    """A Response in no API's shape, for a door to render.

    `messages` are its input and then its output, and `pending` the calls that were open before it.
    `session_uid` is None if the response is not stored, and `usage` if the provider reported none.
    """

    run: Run
    session_uid: str | None
    setup: Setup
    details: ResponseDetails
    messages: tuple[Message, ...] = ()
    pending: tuple[ToolCall, ...] = ()
    compacted: tuple[Message, ...] | None = None
    usage: Usage | None = None
    delta_lengths: bytes | None = None

    @property
    def inputs(self) -> tuple[Message, ...]:
        return self.messages[: self.details.inputs]

    @property
    def model(self) -> str:
        """The name that its caller used, unless a fallback answered."""
        has_fallen_back = any(notice.code == FALLBACK_USED for notice in self.run.warnings)
        return self.run.model if has_fallen_back else self.details.model or self.run.model

    @property
    def met_outage(self) -> bool:
        """Whether a provider or our own server let it down."""
        is_providers = any(self.run.code == fault for fault in Fault if fault.is_outage)
        return is_providers or self.run.status is Status.INTERRUPTED

    @property
    def has_run_tools(self) -> bool:
        """Whether a tool may have run here, which a retry would repeat."""
        return bool(self.details.approved) or any(
            isinstance(each, ToolResult) and each.outcome is not Outcome.NOT_STARTED
            for each in self.messages[self.details.inputs :]
        )

    def output(self) -> list[Item]:
        """A call that the input approved ran in this response, so its result opens the output."""
        approved = self.details.approved
        earlier = items_of(self.inputs, self.pending) if approved else ()
        ran = [
            each
            for each in earlier
            if isinstance(each.message, ToolResult) and each.message.call_id in approved
        ]
        return [*ran, *items_of(self.messages[len(self.inputs) :])]


async def get_response(db: Database, uid: str) -> ResponseView:
    return await db.read(lambda tx: view_of(tx, response_named(tx, uid)))


async def input_items(db: Database, uid: str) -> list[Item]:
    def read(tx: Transaction) -> list[Item]:
        view = view_of(tx, response_named(tx, uid))
        inputs = [*_resent_part(tx, view), *view.inputs]
        blobs.fill(tx, (blob for message in inputs for blob in shown_blobs(message)))
        return list(items_of(inputs, open_steps.open_calls(tx, view.run.start_id)))

    return await db.read(read)


def _resent_part(tx: Transaction, view: ResponseView) -> list[Message]:
    """The input that was stored before it was sent."""
    if not view.details.resent:
        return []
    path = map(with_ids, entries.path(tx, view.run.start_id))
    messages = [entry.body for entry in path if isinstance(entry.body, Message)]
    opening = opening_of(messages)
    if view.setup.opening is not None:
        changed = UserMessage((Text(view.setup.opening),), "system", f"msg_{view.run.uid}")
        opening = [changed] if view.setup.opening else []
    return [*opening, *messages[-view.details.resent :]]


async def cancel_response(db: Database, live_runs: LiveRuns, uid: str) -> ResponseView:
    view = await get_response(db, uid)
    if not view.details.background:
        message = "Only a background response can be cancelled. To end another, close its connection."
        raise InvalidRequest(message, param="response_id", code="not_background")
    if not view.run.status.is_final:  # it holds even if the response changes servers just now
        await db.write(lambda tx: runs.ask_to_stop(tx, view.run.id, STOPPED), is_vital=True)
    if live := await live_runs.find(db, view.run):
        live.stop(STOPPED)
        await live.settled()
    return await get_response(db, uid)


async def delete_response(db: Database, live_runs: LiveRuns, uid: str) -> int:
    """Its id is gone. Returns the id of its run, whose text is still to be erased if nothing needs it."""

    def write(tx: Transaction) -> int:
        run = response_named(tx, uid)
        if not run.status.is_final:
            raise Conflict("The response is in progress. Wait for it to end.", code="response_in_progress")
        erasures.delete_response(tx, run.id)
        return run.id

    if (await get_response(db, uid)).details.background:
        await cancel_response(db, live_runs, uid)
    return await db.write(write, is_vital=True)


async def settled(db: Database, live_runs: LiveRuns, uid: str) -> None:
    run = await db.read(lambda tx: runs.find(tx, uid))
    if run and (live := await live_runs.find(db, run)):
        await live.settled()


def load_response(tx: Transaction, uid: str) -> ResponseView | None:
    run = runs.find(tx, uid)
    return view_of(tx, run) if run and run.is_response else None


def response_named(tx: Transaction, uid: str) -> Run:
    run = runs.find(tx, uid)
    if run and run.is_response:
        return run
    raise NotFound(
        "There is no stored response with this id.", param="response_id", code="response_not_found"
    )


def view_of(tx: Transaction, run: Run) -> ResponseView:
    setup, details = decode_settings(runs.get_settings(tx, run.id))
    path = [with_ids(entry) for entry in entries.path(tx, run.end_id, after=run.start_id)]
    billed = ledger_totals.total(tx, ledger_totals.Selection(run.session_id, run.id, purpose="turn"))
    return ResponseView(
        run,
        sessions.get(tx, run.session_id).uid,
        setup,
        details,
        messages=tuple(entry.body for entry in path if isinstance(entry.body, Message)),
        pending=open_steps.open_calls(tx, run.start_id) if details.approved else (),
        compacted=_compacted(tx, path, details.inputs) if details.context_management else None,
        usage=billed.usage if billed.calls_with_usage and run.status.is_final else None,
        delta_lengths=runs.delta_lengths(tx, run.id) if details.background else None,
    )


def _compacted(tx: Transaction, path: list[Entry], inputs: int) -> tuple[Message, ...] | None:
    """The context of the first step, if the response had edited it."""
    steps = [index for index, entry in enumerate(path) if isinstance(entry.body, Message)][inputs:]
    before = path[: steps[0]] if steps else path
    if len(before) <= inputs:
        return None
    return load_context(tx, before[-1].id).messages
