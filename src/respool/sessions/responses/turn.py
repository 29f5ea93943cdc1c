"""The journal of a Response. Unless it completes, the head stays at its parent: a retry neither forks nor doubles."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from respool.context.view import Context
from respool.history import pairing
from respool.history.entries import Entry, Message, Outcome, ToolResult
from respool.history.runs import Ending, Run, Status
from respool.models.draft import Draft, DraftPart
from respool.models.request import Prefix, Setup
from respool.sessions.journal.journal import Journal
from respool.sessions.node.node import Runtime
from respool.store.db.transaction import Transaction
from respool.store.tables import ledger, runs

if TYPE_CHECKING:
    from respool.sessions.responses.respond import LiveResponse

# A response's steps are model calls between tools that run here. Nobody is watching who could stop a loop.
MAX_STEPS = 50


class StreamListener:
    """Whoever follows a response while it is written. This one does not listen."""

    def begin(self, response: "LiveResponse") -> None:
        """The response has been admitted, and its run has not had its turn yet."""

    def begin_step(self, draft: Draft) -> None:
        """All that came before `draft` is final."""

    def hear(self, part: DraftPart, piece: str) -> None: ...

    def cuts(self) -> bytes | None:
        """What it takes, besides the stored response, to say again just what it has said."""
        return None


class ResponseJournal(Journal):
    """`added` is the input and all that followed it. `compacted` is the context that a compaction left of those."""

    def __init__(self, runtime: Runtime, run: Run, context: Context, prefix: Prefix) -> None:
        limits = runtime.settings.limits
        if limits.steps > MAX_STEPS:
            limits = limits.model_copy(update={"steps": MAX_STEPS})
        super().__init__(runtime, run, context, prefix, limits)
        self.added: list[Message] = []
        self.compacted: tuple[Message, ...] | None = None
        self.base_id = context.tip_id
        self._setup = Setup()
        self.audience = StreamListener()
        # The revision of the context that the caller knows, for as long as it would be told of another.
        self._known_revision: int | None = None

    def open(
        self, messages: list[Message], setup: Setup, audience: StreamListener, *, shows_compaction: bool
    ) -> None:
        self.staged, self.added = messages[:], messages[:]
        self._setup, self.audience = setup, audience
        self._known_revision = self.context.revision if shows_compaction else None

    def draft(self) -> Draft:
        if self._known_revision not in (None, self.context.revision):
            self.compacted = self.view().messages
        draft = self._new_draft()
        draft.aliases = self._setup.alias_of
        self.audience.begin_step(draft)
        return draft

    def add(self, *messages: Message) -> None:
        super().add(*messages)
        self.added += messages
        self._known_revision = None if messages else self._known_revision

    def settle(self, result: ToolResult) -> None:
        """Put a call's result in the place that the input kept for it."""
        for messages in (self.staged, self.added):
            index = max(
                n
                for n, each in enumerate(messages)
                if isinstance(each, ToolResult) and each.call_id == result.call_id
            )
            messages[index] = result

    async def finish(self, ending: Ending) -> None:
        if ending.status is not Status.COMPLETED:
            if not self.charges:  # input that never reached a model is its caller's to send again
                self.drop_unwritten(None)
            elif self.staged or self.context.tip_id != self.base_id:
                self.add(*(pairing.close(call, Outcome.NOT_STARTED) for call in self.open_calls()))
        await super().finish(ending)

    def drop_unwritten(self, cause: Exception | None) -> None:
        del self.added[len(self.added) - len(self.staged) :]
        self.staged.clear()

    def _new_draft(self) -> Draft:
        return super().draft()

    def _hear(self, part: DraftPart, piece: str) -> None:
        super()._hear(part, piece)
        self.audience.hear(part, piece)

    def _head_for(self, tip_id: int | None, *, is_edit: bool = False) -> int | None:
        """An edit that comes before all of the run's input stays, whatever becomes of the run."""
        return tip_id if is_edit and self.context.tip_id == self.base_id else self.base_id

    def _keeps_entries(self, ending: Ending) -> bool:
        return ending.status is Status.COMPLETED

    def _move_past_edit(self, context: Context) -> None:
        self.context, self.base_id = context, self._head_for(context.tip_id, is_edit=True)

    def _write_ending(self, tx: Transaction, ending: Ending) -> tuple[Run, list[Entry]]:
        if cuts := self.audience.cuts():
            runs.set_delta_lengths(tx, self.run.id, cuts)
        return super()._write_ending(tx, ending)


class UnstoredJournal(ResponseJournal):
    """For `store: false`. Only what the run cost is written, so its context can be replaced, and not edited."""

    def start_over(self, messages: Sequence[Message], *, is_shown: bool) -> None:
        self.context, self.prefix, self.staged = Context(), Prefix(), list(messages)
        self._known_revision = self._known_revision and 0
        if is_shown and self._known_revision is not None:
            self.compacted = tuple(messages)

    async def commit(self, also: Callable[[Transaction], object] | None = None) -> None: ...

    async def finish(self, ending: Ending) -> None:
        self.run = self.run.ended(ending)
        if self.charges:
            await self._runtime.db.write(
                lambda tx: ledger.record(tx, self.charges, None, None), is_vital=True
            )

    def _new_draft(self) -> Draft:
        return Draft(self._ids, self.audience.hear)
