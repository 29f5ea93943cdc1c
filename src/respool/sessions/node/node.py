"""What the use cases share for as long as the server runs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from respool.agents.external.pool import DriverPool
from respool.config import Settings
from respool.errors import Overloaded
from respool.models.client import Models
from respool.processes.registry import Processes
from respool.sessions.core.contexts import ContextCache
from respool.sessions.core.feeds import Feeds
from respool.sessions.core.locks import Holds, Turnstile
from respool.sessions.journal.journal import Tally
from respool.sessions.responses.sealing import Sealing
from respool.sessions.retention.sweep import Cleaning
from respool.store.db.database import Database
from respool.tasks import BackgroundTasks
from respool.tools.mcp import McpServers
from respool.workspace.snapshots import Snapshots

if TYPE_CHECKING:
    from respool.sessions.runs.live import LiveRun
    from respool.sessions.runs.scheduler import Scheduler


@dataclass(slots=True)
class Runtime:
    settings: Settings
    db: Database
    models: Models
    contexts: ContextCache
    snapshots: Snapshots
    mcp: McpServers
    turnstile: Turnstile = field(default_factory=Turnstile)
    # When each session whose summariser failed may try it again, on the monotonic clock.
    summary_pauses: dict[int, float] = field(default_factory=dict)
    feeds: Feeds = field(default_factory=Feeds)
    holds: Holds = field(default_factory=Holds)
    chores: BackgroundTasks = field(default_factory=BackgroundTasks)
    processes: Processes = field(default_factory=Processes)
    drivers: DriverPool = field(default_factory=DriverPool)
    cleaning: Cleaning = field(default_factory=Cleaning)
    sealing: Sealing = field(default_factory=Sealing)
    scheduler: "Scheduler" = field(init=False)
    live: dict[str, "LiveRun"] = field(default_factory=dict)
    # How many responses that are not stored each key has in progress here.
    unstored: Counter[int] = field(default_factory=Counter)
    tally: Tally = field(default_factory=Tally)

    def require_capacity(self) -> None:
        if len(self.live) >= self.settings.max_runs:
            raise Overloaded(
                "The server has as many runs as it may (`max_runs`). Try again soon.", code="overloaded"
            )
