"""The record of one run: what its agent adds is staged here, and committed in order."""

from collections.abc import Callable
from dataclasses import replace

from respool.context.view import Context
from respool.history import pairing
from respool.history.entries import Edit, Entry, Message, Outcome
from respool.history.ids import ItemIds
from respool.history.runs import Ending, Notice, Run, Status
from respool.history.sessions import title_from
from respool.history.usage import Charge
from respool.models.draft import Draft, Listener
from respool.models.request import Prefix
from respool.sessions.edits import append_edit
from respool.sessions.runtime import Runtime
from respool.store import entries, ledger, runs, sessions
from respool.store.transaction import Transaction
from respool.tasks import uninterrupted


class Journal:
    """`context` is what has been committed, and `staged` what will follow it."""

    def __init__(
        self, runtime: Runtime, run: Run, context: Context, prefix: Prefix, listener: Listener
    ) -> None:
        self.run = run
        self.context = context
        self.prefix = prefix
        self.staged: list[Message] = []
        self.added: list[Message] = []
        self.charges: list[Charge] = []
        self._runtime = runtime
        self._listener = listener
        self._ids = ItemIds(run.uid)
        self._charges_written = 0
        self._cached_tip_id = context.tip_id
        # Where a Response leaves the head unless it completes, so that a retry neither forks nor doubles.
        self._base_id = context.tip_id

    def draft(self) -> Draft:
        return Draft(self._ids, self._listener)

    def add(self, *messages: Message) -> None:
        self.staged += messages
        self.added += messages

    def bill(self, charge: Charge) -> None:
        self.charges.append(charge)

    def warn(self, code: str, message: str) -> None:
        if all(notice.code != code for notice in self.run.warnings):
            self.run = replace(self.run, warnings=(*self.run.warnings, Notice(code, message)))

    def view(self) -> Context:
        return self.context.staging(self.staged)

    async def commit(self) -> None:
        if self.staged:
            await uninterrupted(self._commit())

    async def edit(self, edit: Edit, result: Callable[[Entry], Context]) -> None:
        """Commit a compaction or a mask, ahead of what is staged. `result` gives the context behind it."""
        await uninterrupted(self._edit(edit, result))

    async def adopt(self, edit_id: int) -> None:
        """Go on from an edit that somebody else made at our tip."""
        context, _ = await self._runtime.contexts.at(edit_id)
        await uninterrupted(self._adopt(context))

    async def finish(self, ending: Ending) -> None:
        if ending.status is not Status.COMPLETED:
            self._close_open_calls()
        self.run, added = await self._runtime.db.write(lambda tx: self._write_ending(tx, ending))
        if ending.status is Status.COMPLETED:
            self._runtime.contexts.keep(
                self.context.extended(added), self.prefix, instead_of=self._cached_tip_id
            )

    async def abandon(self, ending: Ending) -> None:
        """End the run with only its charges, after its entries could not be written."""
        self.staged.clear()
        self.added.clear()
        await self.finish(ending)

    def _close_open_calls(self) -> None:
        if not self.charges:
            self.staged.clear()  # input that never reached a model is its caller's to send again
        self.add(*(pairing.close(call, Outcome.NOT_STARTED) for call in pairing.open_calls(self.staged)))

    async def _commit(self) -> None:
        def write(tx: Transaction) -> list[Entry]:
            added = self._write_staged(tx)
            self._write_progress(tx, added[-1].id, self._base_id)
            return added

        added = await self._runtime.db.write(write)
        self.staged = []
        self._moved_to(self.context.extended(added), self._base_id)

    async def _edit(self, edit: Edit, result: Callable[[Entry], Context]) -> None:
        def write(tx: Transaction) -> Entry:
            entry = append_edit(tx, self.run.session_id, self.context.tip_id, self.run.id, edit)
            self._write_progress(tx, entry.id, self._base_after_edit(entry.id))
            return entry

        entry = await self._runtime.db.write(write)
        self._moved_to(result(entry), self._base_after_edit(entry.id))

    async def _adopt(self, context: Context) -> None:
        base_id = self._base_after_edit(context.tip_id)
        await self._runtime.db.write(lambda tx: self._write_progress(tx, context.tip_id, base_id))
        self._moved_to(context, base_id)

    def _base_after_edit(self, edit_id: int | None) -> int | None:
        """An edit that comes before all of the run's input stays, whatever becomes of the run."""
        return edit_id if self.context.tip_id == self._base_id else self._base_id

    def _moved_to(self, context: Context, base_id: int | None) -> None:
        self.context, self._base_id, self._charges_written = context, base_id, len(self.charges)

    def _write_staged(self, tx: Transaction) -> list[Entry]:
        if self.context.tip_id is None:
            sessions.name_if_untitled(tx, self.run.session_id, title_from(self.staged))
        return entries.append(tx, self.context.tip_id, self.run.id, self.staged)

    def _write_progress(self, tx: Transaction, tip_id: int | None, head_id: int | None) -> None:
        sessions.advance(tx, self.run.session_id, self.run.id, head_id, release=False)
        runs.reach(tx, self.run.id, tip_id)
        self._write_charges(tx)

    def _write_ending(self, tx: Transaction, ending: Ending) -> tuple[Run, list[Entry]]:
        added = self._write_staged(tx)
        end_id = added[-1].id if added else self.context.tip_id
        head_id = end_id if ending.status is Status.COMPLETED else self._base_id
        sessions.advance(tx, self.run.session_id, self.run.id, head_id, release=True)
        self._write_charges(tx)
        return runs.finish(tx, self.run, end_id, ending), added

    def _write_charges(self, tx: Transaction) -> None:
        ledger.record(tx, self.charges[self._charges_written :], self.run.session_id, self.run.id)


class UnstoredJournal(Journal):
    """For `store: false`. Only what the run cost is written, so its context cannot be edited."""

    async def finish(self, ending: Ending) -> None:
        self.run = self.run.ended(ending)
        if self.charges:
            await self._runtime.db.write(lambda tx: ledger.record(tx, self.charges, None, None))
