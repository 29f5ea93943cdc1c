"""What the use cases share for as long as the server runs."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from respool.config import Settings
from respool.models.client import Models
from respool.sessions.contexts import Contexts
from respool.sessions.turnstile import Turnstile
from respool.store.database import Database

if TYPE_CHECKING:
    from respool.sessions.live import LiveRun


@dataclass(slots=True)
class Runtime:
    settings: Settings
    db: Database
    models: Models
    contexts: Contexts
    turnstile: Turnstile = field(default_factory=Turnstile)
    # When each session whose summariser failed may try it again, on the monotonic clock.
    summary_pauses: dict[int, float] = field(default_factory=dict)
    live: dict[str, "LiveRun"] = field(default_factory=dict)
