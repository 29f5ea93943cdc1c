"""What the use cases share for as long as the server runs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from respool.agents.pool import Pool
from respool.config import Settings
from respool.errors import Overloaded
from respool.models.client import Models
from respool.processes.registry import Processes
from respool.sessions.contexts import Contexts
from respool.sessions.feeds import Feeds
from respool.sessions.holds import Holds
from respool.sessions.retention.state import Cleaning
from respool.sessions.sealing import Sealing
from respool.sessions.tally import Tally
from respool.sessions.turnstile import Turnstile
from respool.store.database import Database
from respool.tasks import Chores
from respool.tools.mcp import McpServers
from respool.workspace.snapshots import Snapshots

if TYPE_CHECKING:
    from respool.sessions.live import LiveRun
    from respool.sessions.scheduler import Scheduler


@dataclass(slots=True)
class Runtime:
    settings: Settings
    db: Database
    models: Models
    contexts: Contexts
    snapshots: Snapshots
    mcp: McpServers
    turnstile: Turnstile = field(default_factory=Turnstile)
    # When each session whose summariser failed may try it again, on the monotonic clock.
    summary_pauses: dict[int, float] = field(default_factory=dict)
    feeds: Feeds = field(default_factory=Feeds)
    holds: Holds = field(default_factory=Holds)
    chores: Chores = field(default_factory=Chores)
    processes: Processes = field(default_factory=Processes)
    drivers: Pool = field(default_factory=Pool)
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
