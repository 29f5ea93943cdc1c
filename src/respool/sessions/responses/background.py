"""The turn of a background Response, which stores each thing that it begins so that another server can go on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from respool.history.digests import Digest
from respool.history.entries import AssistantMessage, Stop, ToolResult, UserMessage
from respool.history.runs import INTERRUPTED, Ending, Status
from respool.history.usage import Charge
from respool.models.errors import ModelError
from respool.models.request import Setup
from respool.sessions.core.limits import LimitReached
from respool.sessions.journal.journal import Journal, Write
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.saved import SavedRequest, encode
from respool.sessions.responses.turn import ResponseTurn, StreamListener
from respool.store.ahead import written_ahead
from respool.store.db.transaction import Transaction
from respool.store.tables import resumable, runs
from respool.tasks import uninterrupted


class _OutOfTime(LimitReached):
    """Ends the work between two steps, on a server that is stopping."""

    def __init__(self) -> None:
        self.ending = INTERRUPTED


class BackgroundTurn(ResponseTurn):
    """A `ResponseTurn` that is handed over, and not ended, when it is interrupted."""

    def __init__(
        self,
        journal: Journal,
        request: ResponseRequest,
        setup: Setup,
        listener: StreamListener,
        digest: Digest | None,
        saved: SavedRequest,
    ) -> None:
        super().__init__(journal, request, setup, listener, digest)
        self.saved = saved
        self._has_new_input = False
        self._is_leaving = False
        journal.calling = self._calling
        journal.on_write.append(lambda tx, messages: self._write_what_was_told(tx))

    def leave_soon(self) -> None:
        """Begin nothing that the server's stop could cut. One that cannot be resumed tries to finish instead."""
        self._is_leaving = not self.saved.private

    async def steering(self, *, wait: bool = False) -> list[UserMessage]:
        """The loop asks this before each step, and once more after the last."""
        if self._has_new_input:
            await self._save()
        if self._is_leaving and not self._last_step():
            raise _OutOfTime
        return []

    async def begin(self, call_id: str) -> None:
        def write(tx: Transaction) -> None:
            resumable.begin_tool_call(tx, self.journal.run.id, call_id)

        if self._is_leaving:
            raise _OutOfTime
        if call_id in self._request.answers:
            await self._save(write)
        else:
            await self.journal.commit(write)

    def fill_in(self, result: ToolResult) -> None:
        super().fill_in(result)
        self.saved = replace(self.saved, inputs=tuple(self.journal.staged))
        self._has_new_input = True

    async def finish(self, ending: Ending, also: Write | None = None) -> None:
        if ending == INTERRUPTED and not self.saved.private:
            return await self._hand_over()
        ending = credentials_lost(self.saved) if ending == INTERRUPTED else ending
        return await super().finish(ending, lambda tx: resumable.remove(tx, self.journal.run.id))

    @asynccontextmanager
    async def _calling(self, call: Charge) -> AsyncIterator[None]:
        def begin(tx: Transaction) -> None:
            self._write_what_was_told(tx)
            resumable.begin_model_call(tx, run_id, call)

        run_id = self.journal.run.id
        await self._save(begin)
        try:
            yield
        except ModelError:  # a crash in the wait for a retry cuts no call
            await self._save(lambda tx: resumable.end_model_call(tx, run_id))
            raise

    async def _hand_over(self) -> None:
        """What there is of a step that was cut is dropped, and its charge is kept."""
        journal, step = self.journal, self._last_step()
        journal.feeds.end_writing(journal.run.session_id)
        journal.progress.close()
        if step and step.stop is Stop.STOPPED:
            del journal.staged[-1], journal.added[-1]
        elif len(journal.added) > self.input_count:
            await journal.commit()
        await journal.billing.release()
        await self._save(lambda tx: resumable.hand_over(tx, journal.run.id))

    async def _save(self, also: Write | None = None) -> None:
        """Write the charges so far, the results of approved calls and `also`. What is staged stays so."""

        def write(tx: Transaction) -> None:
            if encoded:
                resumable.set_request(tx, self.journal.run.id, encoded)
            if also:
                also(tx)

        encoded = await asyncio.to_thread(encode, self.saved) if self._has_new_input else None
        if self.journal.billing.unwritten:
            await self.journal.billing.settle()
        async with written_ahead(self.journal.db, others=[encoded] if encoded else []):
            await uninterrupted(self.journal.db.write(write))
        self._has_new_input = False

    def _write_what_was_told(self, tx: Transaction) -> None:
        """The warnings and the stream so far. All the text that was streamed must be committed by now."""
        runs.set_warnings(tx, self.journal.run)
        if lengths := self.listener.delta_lengths():
            runs.set_delta_lengths(tx, self.journal.run.id, lengths)

    def _last_step(self) -> AssistantMessage | None:
        """The model's answer, if nothing has followed it yet."""
        added = self.journal.added
        has_output = len(added) > self.input_count
        return added[-1] if has_output and isinstance(added[-1], AssistantMessage) else None


def credentials_lost(saved: SavedRequest) -> Ending:
    message = (
        "The server stopped, and the response cannot go on: its `authorization` or `headers` for the "
        f"MCP server {', '.join(saved.private)} are never stored. Send the request again."
    )
    return Ending(Status.FAILED, "mcp_credentials_lost", message)
