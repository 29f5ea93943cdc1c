"""The journal: the record of one run. What its agent adds is staged here, and committed in order."""

import asyncio
import weakref
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from respool.config.limits import Limits
from respool.context.view import Context
from respool.history import pairing
from respool.history.entries import AssistantMessage, Compaction, Edit, Entry, Message, ToolResult
from respool.history.ids import ItemIds
from respool.history.immutable import replace
from respool.history.parts import ToolCall
from respool.history.runs import Ending, Notice, Run, Status
from respool.history.sessions import BUILTIN, title_from
from respool.history.usage import Charge, Usage
from respool.models.client import Calling, unrecorded
from respool.models.draft import Draft, DraftPart, Listener, ignore
from respool.models.errors import ModelError
from respool.models.request import Prefix
from respool.sessions.core import webhook_events
from respool.sessions.core.contexts import ContextCache
from respool.sessions.core.feeds import Feeds, Writing
from respool.sessions.core.limits import RunLimits
from respool.sessions.journal import heads
from respool.sessions.journal.billing import Billing
from respool.sessions.journal.progress import ProgressReporter
from respool.store.ahead import written_ahead
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, entries, events, runs, sessions
from respool.tasks import uninterrupted

Write = Callable[[Transaction], object]


@dataclass(slots=True)
class Journals:
    """What the journals of one server share. `calls`, by purpose, and `usage` are all that they have billed."""

    contexts: ContextCache
    feeds: Feeds
    calls: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)


class Journal:
    """Records a run of any kind: its entries, its charges, its ending, and with them its session's head.

    `context` is what has been committed, `staged` what will follow it, and `added` all that a Response was given.
    A native run takes the head along as it goes. A Response moves it only if it completes, so that a retry
    neither forks nor doubles its input. Of a run that is not stored, only the charges are written.
    """

    def __init__(
        self,
        shared: Journals,
        db: Database,
        run: Run,
        context: Context,
        prefix: Prefix,
        limits: Limits,
        agent: str = BUILTIN,
    ) -> None:
        self.db = db
        self.feeds = shared.feeds
        self.run = run
        self.context = context
        self.prefix = prefix
        self.head_id = context.tip_id
        self.staged: list[Message] = []
        self.added: list[Message] = []
        self.charges: list[Charge] = []
        self.limits = RunLimits(limits)
        self.progress = ProgressReporter(shared.feeds, run)
        self.was_summarised = False
        self.has_tree_context = True  # False where a client's own version of the history stands in for it
        # What else goes into each transaction that writes messages, and what must come before a compaction.
        self.on_write: list[Callable[[Transaction, Sequence[Message]], None]] = []
        self.before_compaction: Callable[[], Awaitable[None]] | None = None
        self.calling: Calling = unrecorded
        self._restored_inputs: int | None = None
        self._is_child = False
        self._shared = shared
        self._first_model = run.model
        self._ids = ItemIds(run.uid)
        self._cached_tip_id = context.tip_id
        self._in_order = asyncio.Lock()
        # Weakly: in a cycle, each turn's encoded history would wait for the garbage collector.
        warn = partial(Journal.warn, weakref.proxy(self))
        self.billing = Billing(db, run, agent, self.limits, self.progress, warn, self._in_order, run.end_user)

    @property
    def is_stored(self) -> bool:
        return self.run.id != 0

    @property
    def input_count(self) -> int:
        """How many of `added` are input. Ask before the run's agent starts."""
        return len(self.added) if self._restored_inputs is None else self._restored_inputs

    def restore(
        self, added: Sequence[Message], inputs: int, charges: Sequence[Charge], first_id: int
    ) -> None:
        """Take over what an earlier server committed of a Response. The first `inputs` of `added` are its input."""
        self.added, self.charges = list(added), list(charges)
        self._restored_inputs = inputs
        self._ids = ItemIds(self.run.uid, first_id)
        self.limits.steps = sum(isinstance(each, AssistantMessage) for each in added[inputs:])
        for charge in charges:
            self.limits.spend(charge.usage, charge.cost_usd)

    def work_for(self, parent: Run, limits: RunLimits) -> None:
        """Make this a child session's journal. What it uses is billed to `parent`, and counts against `limits`."""
        self.limits = self.billing.limits = limits
        self.billing.run, self.billing.end_user = parent, parent.end_user
        self._is_child = True

    def draft(self, listener: Listener = ignore) -> Draft:
        """A message that the session's watchers, and `listener`, see as it is written."""
        if not self.is_stored:
            return Draft(self._ids, listener)

        def hear(part: DraftPart, piece: str) -> bool:
            self.progress.retrying(None)
            self.feeds.wrote(self.run.session_id)
            return listener(part, piece)

        draft = Draft(self._ids, hear)
        self.feeds.begin_writing(Writing(self.run, self.context.tip_id or 0, draft))
        return draft

    def add_input(self, messages: Sequence[Message]) -> None:
        """Stage what the caller sent. An answer in it is no step of this run."""
        self.staged += messages
        if self.run.is_response:
            self.added += messages

    def add(self, *messages: Message) -> None:
        self.add_input(messages)
        for message in messages:
            if isinstance(message, ToolResult):
                self.progress.output_ended(message.call_id)
        steps = [each for each in messages if isinstance(each, AssistantMessage) and each.route]
        if steps:
            self.limits.steps += len(steps)
            self.feeds.end_writing(self.run.session_id)

    def drop_staged(self) -> None:
        del self.added[len(self.added) - len(self.staged) :]
        self.staged.clear()

    def bill(self, charge: Charge) -> None:
        if self._is_child and charge.purpose == "turn":
            charge = replace(charge, purpose="child")
        self.charges.append(charge)
        self.billing.add(charge)
        self.limits.spend(charge.usage, charge.cost_usd)
        self._shared.calls[charge.purpose] += 1
        self._shared.usage += charge.usage or Usage()

    def warn(self, code: str, message: str) -> None:
        if all(notice.code != code for notice in self.run.warnings):
            self.run = replace(self.run, warnings=(*self.run.warnings, Notice(code, message)))

    @contextmanager
    def asking(self, model: str, notices: Sequence[Notice]) -> Iterator[None]:
        """The run takes the name of the model that it asks, with warnings. If that fails, they go again."""
        before = self.run
        if model != before.model:
            self.run = replace(before, model=model)
        for notice in notices:
            self.warn(notice.code, notice.message)
        try:
            yield
        except ModelError:
            self.run = replace(self.run, model=before.model, warnings=before.warnings)
            raise

    def view(self) -> Context:
        """The context with what is staged."""
        return self.context.staging(self.staged)

    def open_calls(self) -> tuple[ToolCall, ...]:
        return pairing.open_calls((*self.context.messages, *self.staged))

    def check_limits(self) -> None:
        self.limits.check()

    async def commit(self, also: Write | None = None) -> None:
        """Write what is staged and, in the same transaction, `also`."""
        if self.is_stored and (self.staged or also):
            await uninterrupted(self._commit(also))

    async def edit(self, edit: Edit, carried: dict[int, Message] | None = None) -> None:
        """Commit a compaction or a mask, ahead of what is staged. `carried` has the messages that it quotes."""
        if isinstance(edit, Compaction) and self.before_compaction:
            await self.before_compaction()
        await uninterrupted(self._edit(edit, carried or {}))

    async def adopt(self, edit_id: int) -> None:
        """Go on from an edit that somebody else made at our tip."""
        context, _ = await self._shared.contexts.at(edit_id)
        await uninterrupted(self._adopt(context))

    def start_over(self, messages: Sequence[Message], *, is_summary: bool) -> None:
        """Replace the context of a run that is not stored, which has no tree to put an edit in."""
        self.context, self.prefix, self.staged = Context(), Prefix(), list(messages)
        self.was_summarised = is_summary

    async def finish(self, ending: Ending, also: Write | None = None) -> None:
        """Write the rest, the ending and `also` in one transaction, which frees the session."""
        if not self.is_stored:
            self.run = self.run.ended(ending)
            await self.billing.settle()
            return
        is_kept = ending.status is Status.COMPLETED or not self.run.is_response

        def write(tx: Transaction) -> tuple[Run, list[Entry]]:
            added = self._write_messages(tx, self.staged)
            end_id = added[-1].id if added else self.context.tip_id
            head_id = end_id if is_kept else self.head_id
            self._write_head(tx, head_id, self.billing.unwritten, release=True)
            checkpoint_id = checkpoints.mark(tx, self.run.session_id, "turn", head_id)
            run = runs.finish(tx, replace(self.run, checkpoint_id=checkpoint_id), end_id, ending)
            if not self._is_child:
                webhook_events.run_ended(tx, run)
            if run.model != self._first_model:
                runs.amend(tx, run.id, model=run.model)
            if also:
                also(tx)
            return run, added

        self.feeds.end_writing(self.run.session_id)
        self.progress.close()
        async with self._in_order, written_ahead(self.db, self.staged[:], is_vital=True):
            self.run, added = await self.db.write(write, is_vital=True)
        if is_kept:
            self._extend(added)
        if is_kept and self.has_tree_context:
            self._shared.contexts.keep(self.context, self.prefix, instead_of=self._cached_tip_id)

    async def _commit(self, also: Write | None) -> None:
        async with self._in_order:
            messages, charges = self.staged[:], self.billing.unwritten[:]

            def write(tx: Transaction) -> list[Entry]:
                added = self._write_messages(tx, messages)
                tip_id = added[-1].id if added else self.context.tip_id
                self._write_head(tx, self.head_id if self.run.is_response else tip_id, charges)
                runs.reach(tx, self.run.id, tip_id)
                if also:
                    also(tx)
                return added

            async with written_ahead(self.db, messages):
                added = await self.db.write(write)
            del self.staged[: len(messages)], self.billing.unwritten[: len(charges)]
            self._extend(added)

    async def _edit(self, edit: Edit, carried: dict[int, Message]) -> None:
        async with self._in_order:
            charges = self.billing.unwritten[:]

            def write(tx: Transaction) -> tuple[Entry, int | None]:
                entry = heads.write_edit(tx, self.run.session_id, self.context.tip_id, self.run.id, edit)
                return entry, self._write_past_edit(tx, entry.id, charges)

            entry, self.head_id = await self.db.write(write)
            del self.billing.unwritten[: len(charges)]
            if isinstance(edit, Compaction):
                self.context = self.context.compacted(entry.id, edit, carried)
            else:
                self.context = self.context.extended([entry])

    async def _adopt(self, context: Context) -> None:
        self.head_id = await self.db.write(lambda tx: self._write_past_edit(tx, context.tip_id, ()))
        self.context = context

    def _extend(self, added: Sequence[Entry]) -> None:
        for entry in added:
            if isinstance(entry.body, ToolResult) and entry.body.whole:
                entry.body.whole.data = None  # the context is cached, and shows only an excerpt
        self.context = self.context.extended(added)
        if not self.run.is_response:
            self.head_id = self.context.tip_id

    def _write_messages(self, tx: Transaction, messages: Sequence[Message]) -> list[Entry]:
        for write in self.on_write:
            write(tx, messages)
        if self.context.tip_id is None:
            sessions.name_if_untitled(tx, self.run.session_id, title_from(messages))
        added = entries.append(tx, self.context.tip_id, self.run.id, messages)
        events.announce(tx, self.run.session_id, added)
        return added

    def _write_past_edit(self, tx: Transaction, edit_id: int | None, charges: Sequence[Charge]) -> int | None:
        """Returns the head. An edit that is made at the head stays, whatever becomes of the run."""
        head_id = edit_id if self.context.tip_id == self.head_id else self.head_id
        self._write_head(tx, head_id, charges)
        runs.reach(tx, self.run.id, edit_id)
        return head_id

    def _write_head(
        self, tx: Transaction, head_id: int | None, charges: Sequence[Charge], *, release: bool = False
    ) -> None:
        sessions.advance(tx, self.run.session_id, self.run.id, head_id, release=release)
        self.billing.write(tx, charges, is_last=release)
