"""Settings for webhooks: where events are sent, and which."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from respool.config.base import Section

SECRET_PREFIX = "whsec_"

WebhookEvent = Literal[
    "response.completed",
    "response.incomplete",
    "response.failed",
    "response.cancelled",
    "run.completed",
    "run.failed",
    "run.stopped",
    "run.interrupted",
    "approval.requested",
    "budget.warning",
    "budget.reached",
    "schedule.fired",
    "schedule.blocked",
    "schedule.paused",
]


def _receiver_url(url: str) -> str:
    """Unlike a base URL it keeps its query and its last slash, since no redirect would put them back."""
    parts = urlsplit(url.strip())
    labels = (parts.hostname or "").removesuffix(".").split(".")
    if (
        parts.scheme not in ("http", "https")
        or parts.port == 0
        or not all(0 < len(each) < 64 for each in labels)
    ):
        raise ValueError("it must be a URL such as https://app.example.com/hooks")
    if parts.username or parts.password:
        raise ValueError("it must hold no password; the receiver checks the signature")
    return parts.geturl()


def _variable_name(name: str) -> str:
    """Messages repeat the name, so it must not be the secret itself."""
    if name.startswith(SECRET_PREFIX) or not name.isidentifier():
        raise ValueError("it must be the name of the variable that holds the secret, such as WEBHOOK_SECRET")
    return name


def _matching(pattern: str) -> list[str]:
    return [event for event in get_args(WebhookEvent) if fnmatchcase(event, pattern)]


def _known_pattern(pattern: str) -> str:
    if not _matching(pattern):
        raise ValueError(f"it matches none of the events, which are {', '.join(get_args(WebhookEvent))}")
    return pattern


WebhookName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class WebhookSettings(Section):
    """A receiver of events."""

    url: Annotated[str, AfterValidator(_receiver_url)] = Field(repr=False)
    """Where events are sent. It may have a query, and is never logged or stored."""
    secret_env: Annotated[str, AfterValidator(_variable_name)]
    """The variable that holds `whsec_` and at least 24 bytes in base64. Tools and agents do not get it.

    Without that secret, `respool serve` does not start.
    """
    events: tuple[Annotated[str, AfterValidator(_known_pattern)], ...] = ("*",)
    """Types of events, or globs of them. It also gets the events of each schedule that names it."""

    @property
    def wanted(self) -> frozenset[str]:
        return frozenset(event for pattern in self.events for event in _matching(pattern))
