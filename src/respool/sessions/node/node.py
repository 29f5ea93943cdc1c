"""Puts the parts of a server together. Only `server` and this package see the whole: a use case takes what it uses."""

from respool.config import Settings
from respool.history.keys import OPERATOR
from respool.history.sessions import Session
from respool.models.client import Models
from respool.processes.registry import Processes
from respool.sessions.compaction.compactor import Compactor
from respool.sessions.core.contexts import ContextCache
from respool.sessions.core.environments import Environments
from respool.sessions.core.feeds import Feeds
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.sandboxes import Sandboxes
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.erasing.eraser import Eraser
from respool.sessions.journal.journal import Journals
from respool.sessions.manage.compact import SessionCompactor
from respool.sessions.manage.embeddings import Embedder
from respool.sessions.manage.fork import Forker
from respool.sessions.node.webhooks import Webhooks
from respool.sessions.recording.recordings import Recordings
from respool.sessions.responses.respond import Responder
from respool.sessions.responses.sealing import Sealing
from respool.sessions.retention.cleanup import Cleaner
from respool.sessions.retention.sweep import Sweeper
from respool.sessions.rewind.merge import Merger
from respool.sessions.rewind.rewind import Rewinder
from respool.sessions.runs.admission import Admission
from respool.sessions.runs.builtin import BuiltinAgents
from respool.sessions.runs.children import Children
from respool.sessions.runs.execute import Executor
from respool.sessions.runs.external_agents import ExternalAgents
from respool.sessions.runs.live import LiveRuns
from respool.sessions.runs.resets import Resetter
from respool.sessions.runs.scheduler import Scheduler
from respool.sessions.runs.stop import Stopper
from respool.sessions.runs.submit import Submitter
from respool.sessions.schedules.check import Checker
from respool.sessions.schedules.firing import Firer
from respool.sessions.schedules.manage import Schedules
from respool.sessions.schedules.targets import Targets
from respool.sessions.schedules.timer import Timer
from respool.sessions.schedules.tool import ScheduleTool, is_offered
from respool.sessions.transfer.uploads import Uploads
from respool.store.db.database import Database, SharedDatabase
from respool.store.db.errors import StorageUnavailable
from respool.store.folder import end_file, read_last_end
from respool.store.search import index
from respool.tasks import BackgroundTasks
from respool.tools.base import Tool
from respool.tools.mcp import McpServers
from respool.workspace.snapshots import Snapshots


class Node:
    """The parts of one running server.

    `db` has no caller, so it refuses every transaction. A request gets a handle from the guard. The parts that
    work for no request, or only on rows that a request has already found, are given the operator's here.
    """

    def __init__(self, settings: Settings, db: Database, models: Models) -> None:
        own_db = db.acting_for(OPERATOR)
        self.settings = settings
        self.db = db
        self.models = models
        self.tasks = BackgroundTasks()
        self.locks = SessionLocks()
        self.processes = Processes(end_file(settings.data))
        self.environments = Environments()
        self.sandboxes = Sandboxes(settings)
        self.sealing = Sealing()
        self.feeds = Feeds()
        self.contexts = ContextCache(own_db)
        self.workspaces = Workspaces(
            settings, Snapshots(own_db, settings), read_last_end(settings.data), self.sandboxes
        )
        self.journals = Journals(self.contexts, self.feeds)
        self.live = LiveRuns(self.tasks)
        self.webhooks = Webhooks(own_db, settings.webhooks)

        compactor = Compactor(settings.compaction, models, self.workspaces)
        children = Children(settings, self.journals, self.live)
        self.builtin = BuiltinAgents(
            settings,
            models,
            McpServers(settings),
            self.processes,
            compactor,
            self.sandboxes,
            children,
            self._scheduling,
        )
        self.external = ExternalAgents(settings, self.environments, self.sandboxes)
        self.executor = Executor(
            settings,
            self.journals,
            self.live,
            self.workspaces,
            self.processes,
            self.builtin,
            self.external,
            self.environments,
        )
        self.scheduler = Scheduler(own_db, self.locks, self.executor, self.tasks)
        self.stopper = Stopper(self.locks, self.live, self.scheduler, self.processes, self.external)
        self.resetter = Resetter(self.stopper, self.workspaces, self.environments)

        admission = Admission(self.live, settings.max_runs)
        self.submitter = Submitter(admission, self.live, self.scheduler, self.builtin, self.environments)
        self.responder = Responder(admission, self.live, self.journals, compactor, self.builtin)
        self.embedder = Embedder(admission, models)
        self.forker = Forker(self.locks, models.router, self.workspaces, self.external)
        self.rewinder = Rewinder(
            self.locks, self.stopper, self.workspaces, self.processes, self.external, self.submitter
        )
        self.merger = Merger(self.locks, self.workspaces, self.external)
        self.compactor = SessionCompactor(
            self.locks, self.contexts, self.workspaces, compactor, self.builtin, self.external
        )
        targets = Targets(models.router, self.workspaces, self.submitter)
        firer = Firer(
            targets, Checker(settings, self.sandboxes, self.environments), self.submitter, self.resetter
        )
        self.schedules = Schedules(targets, firer, Timer(own_db, firer))
        self.uploads = Uploads(self.tasks)
        self.sweeper = Sweeper(own_db, self.contexts)
        self.cleaner = Cleaner(own_db, settings.data, self.sweeper, self.locks, self.processes, self.external)

        self.eraser = Eraser(self.contexts, self.stopper, self.workspaces, self.sweeper)
        self.recordings = Recordings(
            own_db, self.locks, self.workspaces, self.external, self.tasks, self.scheduler.freed
        )
        self.scheduler.before_run = self.recordings.catch_up
        self.live.end_recorded = self.recordings.stop
        self.live.on_session_freed = self.scheduler.freed
        db.listen(self.feeds.notify)

    async def is_ready(self) -> bool:
        """False while the server is stopping, or cannot use its database."""
        try:
            await self.db.acting_for(OPERATOR).read(index.newest_id)
        except StorageUnavailable:
            return False
        has_lease = not isinstance(self.db, SharedDatabase) or self.db.has_lease
        return has_lease and not self.scheduler.is_closed

    def _scheduling(self, db: Database, session: Session, run_id: int) -> list[Tool]:
        return (
            [ScheduleTool(self.schedules, db, session, run_id)]
            if is_offered(self.settings, db.caller)
            else []
        )
