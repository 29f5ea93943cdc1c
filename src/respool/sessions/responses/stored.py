"""A Response is a view of a run. This is that view, and what can be done to a stored one."""

from collections.abc import Sequence
from dataclasses import dataclass

from respool.errors import Conflict, InvalidRequest, NotFound
from respool.history.approvals import Answer
from respool.history.entries import Entry, Message, ToolResult, shown_blobs
from respool.history.items import Item, items_of, with_ids
from respool.history.parts import ToolCall
from respool.history.runs import STOPPED, Run
from respool.history.usage import Usage
from respool.models.request import Setup
from respool.safe_json import JsonObject
from respool.sessions.core.contexts import load_context
from respool.sessions.core.run_settings import decode_settings
from respool.sessions.node.node import Runtime
from respool.sessions.runs.stop import live_run
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, entries, ledger, open_steps, runs, sessions


@dataclass(frozen=True, slots=True)
class ResponseView:
    """`messages` are its input and then its output, and `pending` the calls that were open before it.

    `session_uid` is None if the response is not stored, and `usage` if the provider reported none.
    """

    run: Run
    session_uid: str | None
    setup: Setup
    notes: JsonObject
    messages: tuple[Message, ...] = ()
    pending: tuple[ToolCall, ...] = ()
    compacted: tuple[Message, ...] | None = None
    usage: Usage | None = None
    cuts: bytes | None = None

    @property
    def inputs(self) -> tuple[Message, ...]:
        return self.messages[: self.notes.get("inputs", 1)]

    def output(self) -> list[Item]:
        """A call that the input approved ran in this response, so its result opens the output."""
        approved = self.notes.get("approved", ())
        earlier = items_of(self.inputs, self.pending) if approved else ()
        ran = [
            each
            for each in earlier
            if isinstance(each.message, ToolResult) and each.message.call_id in approved
        ]
        return [*ran, *items_of(self.messages[len(self.inputs) :])]


def layout(inputs: Sequence[Message], answers: dict[str, Answer]) -> JsonObject:
    """The notes by which a view tells its input from its output."""
    approved = [call_id for call_id, answer in answers.items() if answer.is_allowed]
    return ({} if len(inputs) == 1 else {"inputs": len(inputs)}) | (
        {"approved": approved} if approved else {}
    )


async def get_response(runtime: Runtime, uid: str) -> ResponseView:
    return await runtime.db.read(lambda tx: _view_of(tx, response_named(tx, uid)))


async def input_items(runtime: Runtime, uid: str) -> list[Item]:
    def read(tx: Transaction) -> list[Item]:
        view = _view_of(tx, run := response_named(tx, uid))
        blobs.fill(tx, (blob for message in view.inputs for blob in shown_blobs(message)))
        return list(items_of(view.inputs, open_steps.open_calls(tx, run.start_id)))

    return await runtime.db.read(read)


async def cancel_response(runtime: Runtime, uid: str) -> ResponseView:
    view = await get_response(runtime, uid)
    if not view.notes.get("background"):
        message = "Only a background response can be cancelled. To end another, close its connection."
        raise InvalidRequest(message, param="response_id", code="not_background")
    if not view.run.status.is_final and uid not in runtime.live:
        await runtime.db.write(lambda tx: runs.ask_to_stop(tx, view.run.id, STOPPED), is_vital=True)
    if live := await live_run(runtime, view.run):
        live.stop(STOPPED)
        await live.settled()
    return await get_response(runtime, uid)


async def delete_response(runtime: Runtime, uid: str) -> None:
    """Its id is gone. Its text stays in its session, where later responses need it."""

    def write(tx: Transaction) -> None:
        if not (run := response_named(tx, uid)).status.is_final:
            raise Conflict("The response is in progress. Wait for it to end.", code="response_in_progress")
        runs.forget_response(tx, run.id)

    if (await get_response(runtime, uid)).notes.get("background"):
        await cancel_response(runtime, uid)
    await runtime.db.write(write, is_vital=True)


async def settled(runtime: Runtime, uid: str) -> None:
    run = await runtime.db.read(lambda tx: runs.find(tx, uid))
    if run and (live := await live_run(runtime, run)):
        await live.settled()


def load_response(tx: Transaction, uid: str) -> ResponseView | None:
    run = runs.find(tx, uid)
    return _view_of(tx, run) if run and run.is_response else None


def response_named(tx: Transaction, uid: str) -> Run:
    if (run := runs.find(tx, uid)) and run.is_response:
        return run
    raise NotFound(
        "There is no stored response with this id.", param="response_id", code="response_not_found"
    )


def _view_of(tx: Transaction, run: Run) -> ResponseView:
    setup, notes = decode_settings(runs.settings_of(tx, run.id))
    path = [with_ids(entry) for entry in entries.path(tx, run.end_id, after=run.start_id)]
    billed = ledger.total(tx, ledger.Selection(run.session_id, run.id, purpose="turn"))
    return ResponseView(
        run,
        sessions.get(tx, run.session_id).uid,
        setup,
        notes,
        messages=tuple(entry.body for entry in path if isinstance(entry.body, Message)),
        pending=open_steps.open_calls(tx, run.start_id) if "approved" in notes else (),
        compacted=_compacted(tx, path, notes.get("inputs", 1)) if notes.get("context_management") else None,
        usage=billed.usage if billed.calls_with_usage and run.status.is_final else None,
        cuts=runs.delta_lengths(tx, run.id) if notes.get("background") else None,
    )


def _compacted(tx: Transaction, path: list[Entry], inputs: int) -> tuple[Message, ...] | None:
    """The context of the first step, if the response had edited it."""
    steps = [index for index, entry in enumerate(path) if isinstance(entry.body, Message)][inputs:]
    before = path[: steps[0]] if steps else path
    if len(before) <= inputs:
        return None
    return load_context(tx, before[-1].id).messages
