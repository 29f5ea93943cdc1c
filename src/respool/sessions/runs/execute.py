"""Carries out a native run with its session's agent, or picks up one that a server left unfinished."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from respool.config import Settings
from respool.context.view import Context
from respool.history import pairing
from respool.history.approvals import Stage
from respool.history.entries import Outcome, UserMessage
from respool.history.keys import Caller
from respool.history.runs import INTERRUPTED, Ending, Run
from respool.history.sessions import BUILTIN, Session
from respool.history.usage import Charge
from respool.models.request import Prefix
from respool.processes.registry import Processes
from respool.sessions.core import access
from respool.sessions.core.environments import Environments
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal.journal import Journal, Journals
from respool.sessions.runs import own_commands, planning
from respool.sessions.runs.builtin import BuiltinAgents
from respool.sessions.runs.external_agents import ExternalAgents
from respool.sessions.runs.external_turn import ExternalTurn
from respool.sessions.runs.live import LiveRuns
from respool.sessions.runs.native_turn import NativeTurn, close_calls
from respool.store.db.database import Database
from respool.store.tables import ledger_totals, open_calls


@dataclass(frozen=True, slots=True)
class Claim:
    """A run that holds its session. It acts for `owner`, and `inputs` are the rows of its inbox."""

    session: Session
    owner: Caller
    run: Run
    inputs: dict[int, UserMessage] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Executor:
    """Gives a native run its journal, its turn and its agent, and sets it going."""

    settings: Settings
    journals: Journals
    live: LiveRuns
    workspaces: Workspaces
    processes: Processes
    builtin: BuiltinAgents
    external: ExternalAgents
    environments: Environments

    def start(self, db: Database, claim: Claim, context: Context, prefix: Prefix) -> None:
        native, external = self._open(db, claim, context, prefix)
        # A chain of Responses may have left calls for its client to answer.
        native.journal.add(*pairing.pair(native.journal.open_calls(), native.hand_out(claim.inputs)))
        if not claim.run.is_command:
            native.journal.add(*planning.notes(context, is_planning=claim.run.is_planning))
        self.live.start(external or native, partial(self._execute, native, external))

    async def pick_up(self, db: Database, claim: Claim, *, may_run: bool) -> None:
        """Go on with a run that only waits for a person, and end any other as interrupted."""
        run = claim.run
        native, external = self._open(db, claim, *await self.journals.contexts.at(run.end_id))
        stages = await db.read(lambda tx: open_calls.stages(tx, run.id))
        was_in_a_call = Stage.STARTED in stages.values()  # then it is a child session that asked
        if external or was_in_a_call or not (native.is_parked and native.files.are_here):
            await self.live.start(external or native, partial(_interrupt, native, external)).settled()
            return
        used = await db.read(
            lambda tx: ledger_totals.total(tx, ledger_totals.Selection(run.session_id, run.id))
        )
        native.journal.limits.steps = used.calls
        native.journal.limits.spend(used.usage, used.cost_usd)
        self.live.start(native, partial(self._execute, native, None) if may_run else _wait_until_stopped)

    def _open(
        self, db: Database, claim: Claim, context: Context, prefix: Prefix
    ) -> tuple[NativeTurn, ExternalTurn | None]:
        session, run = claim.session, claim.run
        limits = self.settings.limits.overridden_by(session.limits, run.limits)
        journal = Journal(
            self.journals, db.acting_for(claim.owner), run, context, prefix, limits, session.agent
        )
        native = NativeTurn(
            journal, session, self.settings, self.workspaces, self.processes, self.environments
        )
        self.environments.bind(run.uid, session.uid, None)
        if session.agent == BUILTIN:
            return native, None
        if run.is_command:
            own_commands.keep_for_agent(native)
            return native, None
        return native, ExternalTurn(native, self.external.for_run(run.uid))

    async def _execute(self, native: NativeTurn, external: ExternalTurn | None) -> Ending:
        journal, session, db = native.journal, native.session, native.journal.db
        # Its key's grants may have changed since the run was queued.
        if not journal.run.is_command:
            access.require_agent(db.caller, session.agent)
            access.require_model(db.caller, self.builtin.models.router, session.model, session.agent)
        if db.caller.key:
            await db.read(access.require_valid_key)
        async with journal.limits.timed():
            if session.workspace:
                await self.workspaces.require_allowed(db.caller, session)
                await self.builtin.sandboxes.require_available(db, session)
                await self.workspaces.undo_unfinished_rewinds(db, session.workspace)
            if not native.is_parked:
                await native.files.open()
            if journal.run.is_command:
                sandbox = await self.builtin.sandboxes.of(db, session)
                cap = self.builtin.result_cap(session)
                return await own_commands.run(native, self.settings, self.processes, sandbox, cap)
            if external:
                native.warn_if_bare()
                return await external.drive()
            agent = await self.builtin.for_native(native)
            return await agent.run(native)


async def _interrupt(native: NativeTurn, external: ExternalTurn | None) -> Ending:
    journal = native.journal
    if external and native.files.are_here:
        await external.recover_position()
    has_begun = journal.run.end_id != journal.run.start_id
    if has_begun and not (journal.open_calls() or journal.run.is_command):
        # A model call was under way, and what that used was never reported.
        journal.bill(Charge(journal.run.model or native.session.agent))
    await native.files.recover()
    await close_calls(journal, Outcome.UNKNOWN)
    journal.add(*await native.steering())
    return INTERRUPTED


async def _wait_until_stopped() -> Ending:
    """For a server that starts no runs, and so has no agent to act on an answer."""
    return await asyncio.Future()
