"""The record of one run: what its agent adds is staged here, and committed in order."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from respool.config.limits import Limits
from respool.context.view import Context
from respool.history import pairing
from respool.history.entries import AssistantMessage, Edit, Entry, Message, ToolResult, UserMessage
from respool.history.ids import ItemIds
from respool.history.parts import ToolCall
from respool.history.runs import Ending, Notice, Run
from respool.history.sessions import BUILTIN, title_from
from respool.history.usage import Charge, Usage
from respool.models.draft import Draft, DraftPart
from respool.models.request import Prefix
from respool.sessions.core.feeds import Writing
from respool.sessions.core.limits import RunLimits
from respool.sessions.journal.heads import append_edit
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, entries, events, ledger, runs, sessions
from respool.tasks import uninterrupted


class Journal:
    """`context` is what has been committed, and `staged` what will follow it."""

    def __init__(
        self,
        runtime: Runtime,
        run: Run,
        context: Context,
        prefix: Prefix,
        limits: Limits,
        agent: str = BUILTIN,
    ) -> None:
        self.run = run
        self.context = context
        self.prefix = prefix
        self.staged: list[Message] = []
        self.charges: list[Charge] = []
        self.allowance = RunLimits(limits)
        self._runtime = runtime
        self._agent = agent
        self._ids = ItemIds(run.uid)
        self._unwritten: list[Charge] = []
        self._cached_tip_id = context.tip_id
        self._in_order = asyncio.Lock()

    @property
    def is_parked(self) -> bool:
        """Whether the run waits for a person, and could go on from what is stored."""
        return False

    def draft(self) -> Draft:
        draft = Draft(self._ids, self._hear)
        self._runtime.feeds.begin_writing(Writing(self.run, self.context.tip_id or 0, draft))
        return draft

    def add(self, *messages: Message) -> None:
        self.staged += messages
        if steps := sum(
            isinstance(message, AssistantMessage) and bool(message.route) for message in messages
        ):
            self.allowance.steps += steps
            self._runtime.feeds.end_writing(self.run.session_id)

    def bill(self, charge: Charge) -> None:
        self.charges.append(charge)
        self._runtime.tally.count(charge)
        self._unwritten.append(charge)
        self.allowance.spend(charge.usage, charge.cost_usd)

    def warn(self, code: str, message: str) -> None:
        if all(notice.code != code for notice in self.run.warnings):
            self.run = replace(self.run, warnings=(*self.run.warnings, Notice(code, message)))

    def view(self) -> Context:
        return self.context.staging(self.staged)

    def open_calls(self) -> tuple[ToolCall, ...]:
        return pairing.open_calls((*self.context.messages, *self.staged))

    def check_limits(self) -> None:
        self.allowance.check()

    async def steering(self, *, wait: bool = False) -> list[UserMessage]:
        """Input that has arrived for this run since it started. Only native runs take any."""
        return []

    async def commit(self, also: Callable[[Transaction], object] | None = None) -> None:
        """Write what is staged and, in the same transaction, `also`."""
        if self.staged or also:
            await uninterrupted(self._commit(also))

    async def edit(self, edit: Edit, result: Callable[[Entry], Context]) -> None:
        """Commit a compaction or a mask, ahead of what is staged. `result` gives the context behind it."""
        await uninterrupted(self._edit(edit, result))

    async def adopt(self, edit_id: int) -> None:
        """Go on from an edit that somebody else made at our tip."""
        context, _ = await self._runtime.contexts.at(edit_id)
        await uninterrupted(self._adopt(context))

    async def finish(self, ending: Ending) -> None:
        self._runtime.feeds.end_writing(self.run.session_id)
        async with self._in_order:
            self.run, added = await self._runtime.db.write(
                lambda tx: self._write_ending(tx, ending), is_vital=True
            )
        if self._keeps_entries(ending):
            self._extend(added)
            self._runtime.contexts.keep(self.context, self.prefix, instead_of=self._cached_tip_id)

    def drop_unwritten(self, cause: Exception) -> None:
        """`finish` failed and will be tried again. Give up whatever must not stand in the way of that."""
        self.staged.clear()

    def _hear(self, part: DraftPart, piece: str) -> None:
        self._runtime.feeds.wrote(self.run.session_id)

    def _head_for(self, tip_id: int | None, *, is_edit: bool = False) -> int | None:
        """Where the session's head is once the run has reached `tip_id`, unless it ends well."""
        return tip_id

    def _keeps_entries(self, ending: Ending) -> bool:
        return True

    async def _commit(self, also: Callable[[Transaction], object] | None) -> None:
        async with self._in_order:
            messages, charges = self.staged[:], self._unwritten[:]

            def write(tx: Transaction) -> list[Entry]:
                added = self._write_messages(tx, messages)
                tip_id = added[-1].id if added else self.context.tip_id
                self._write_progress(tx, tip_id, self._head_for(tip_id), charges)
                if also:
                    also(tx)
                return added

            added = await self._runtime.db.write(write)
            del self.staged[: len(messages)], self._unwritten[: len(charges)]
            self._extend(added)

    async def _edit(self, edit: Edit, result: Callable[[Entry], Context]) -> None:
        async with self._in_order:
            charges = self._unwritten[:]

            def write(tx: Transaction) -> Entry:
                entry = append_edit(tx, self.run.session_id, self.context.tip_id, self.run.id, edit)
                self._write_progress(tx, entry.id, self._head_for(entry.id, is_edit=True), charges)
                return entry

            entry = await self._runtime.db.write(write)
            del self._unwritten[: len(charges)]
            self._move_past_edit(result(entry))

    async def _adopt(self, context: Context) -> None:
        head_id = self._head_for(context.tip_id, is_edit=True)
        await self._runtime.db.write(lambda tx: self._write_progress(tx, context.tip_id, head_id, ()))
        self._move_past_edit(context)

    def _move_past_edit(self, context: Context) -> None:
        self.context = context

    def _extend(self, added: Sequence[Entry]) -> None:
        for entry in added:
            if isinstance(entry.body, ToolResult) and entry.body.whole:
                entry.body.whole.data = None  # the context is cached, and shows only an excerpt
        self.context = self.context.extended(added)

    def _write_messages(self, tx: Transaction, messages: Sequence[Message]) -> list[Entry]:
        if self.context.tip_id is None:
            sessions.name_if_untitled(tx, self.run.session_id, title_from(messages))
        added = entries.append(tx, self.context.tip_id, self.run.id, messages)
        events.announce(tx, self.run.session_id, added)
        return added

    def _write_progress(
        self, tx: Transaction, tip_id: int | None, head_id: int | None, charges: Sequence[Charge]
    ) -> None:
        sessions.advance(tx, self.run.session_id, self.run.id, head_id, release=False)
        runs.reach(tx, self.run.id, tip_id)
        ledger.record(tx, charges, self.run.session_id, self.run.id, self._agent)

    def _write_ending(self, tx: Transaction, ending: Ending) -> tuple[Run, list[Entry]]:
        added = self._write_messages(tx, self.staged)
        end_id = added[-1].id if added else self.context.tip_id
        head_id = end_id if self._keeps_entries(ending) else self._head_for(end_id)
        sessions.advance(tx, self.run.session_id, self.run.id, head_id, release=True)
        ledger.record(tx, self._unwritten, self.run.session_id, self.run.id, self._agent)
        checkpoint_id = checkpoints.mark(tx, self.run.session_id, "turn", head_id)
        return runs.finish(tx, replace(self.run, checkpoint_id=checkpoint_id), end_id, ending), added


@dataclass(slots=True)
class Tally:
    """`runs` go by how they ended, and `calls` by their purpose."""

    runs: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)

    def count(self, charge: Charge) -> None:
        self.calls[charge.purpose] += 1
        self.usage += charge.usage or Usage()


if TYPE_CHECKING:
    from respool.sessions.node.node import Runtime
