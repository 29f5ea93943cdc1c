"""The record of one run: what its agent adds is staged here, and committed in order."""

from respool.context.view import Context
from respool.history import pairing
from respool.history.entries import Entry, Message, Outcome
from respool.history.ids import ItemIds
from respool.history.runs import Ending, Run, Status
from respool.history.sessions import title_from
from respool.history.usage import Charge
from respool.models.draft import Draft, Listener
from respool.models.request import Prefix, Request, Setup
from respool.sessions.runtime import Runtime
from respool.store import entries, ledger, runs, sessions
from respool.store.transaction import Transaction


class Journal:
    def __init__(
        self, runtime: Runtime, run: Run, context: Context, prefix: Prefix, listener: Listener
    ) -> None:
        self.run = run
        self.messages: list[Message] = []
        self.charges: list[Charge] = []
        self._runtime = runtime
        self._context = context
        self._request = Request(Setup(), (), prefix)
        self._listener = listener
        self._ids = ItemIds(run.uid)

    def request(self, setup: Setup) -> Request:
        self._request = Request(setup, self._context.messages + tuple(self.messages), self._request.prefix)
        return self._request

    def draft(self) -> Draft:
        return Draft(self._ids, self._listener)

    def add(self, *messages: Message) -> None:
        self.messages += messages

    def bill(self, charge: Charge) -> None:
        self.charges.append(charge)

    async def finish(self, ending: Ending) -> None:
        if ending.status is not Status.COMPLETED:
            self.add(
                *(pairing.close(call, Outcome.NOT_STARTED) for call in pairing.open_calls(self.messages))
            )
        self.run, added = await self._runtime.db.write(lambda tx: self._write(tx, ending))
        if ending.status is Status.COMPLETED:
            context = self._context.extended(added)
            self._runtime.contexts.keep(context, self._request.prefix, instead_of=self._context.tip_id)

    async def abandon(self, ending: Ending) -> None:
        """End the run with only its charges, after its entries could not be written."""
        self.messages.clear()
        await self.finish(ending)

    def _write(self, tx: Transaction, ending: Ending) -> tuple[Run, list[Entry]]:
        run = self.run
        # Input that never reached a model is its caller's to send again.
        added = entries.append(tx, run.start_id, run.id, self.messages if self.charges else ())
        end_id = added[-1].id if added else run.start_id
        # A Response that did not complete is left on a side branch, so a retry neither forks nor doubles.
        head_id = end_id if ending.status is Status.COMPLETED else run.start_id
        sessions.advance(tx, run.session_id, run.id, head_id, release=True)
        if run.start_id is None and added:
            sessions.name_if_untitled(tx, run.session_id, title_from(self.messages))
        ledger.record(tx, self.charges, run.session_id, run.id)
        return runs.finish(tx, run, end_id, ending), added


class UnstoredJournal(Journal):
    """For `store: false`. Only what the run cost is written."""

    async def finish(self, ending: Ending) -> None:
        self.run = self.run.ended(ending)
        if self.charges:
            await self._runtime.db.write(lambda tx: ledger.record(tx, self.charges, None, None))
