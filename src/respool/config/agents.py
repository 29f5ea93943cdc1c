"""Settings for the external agents."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from respool.config.base import Section
from respool.config.tools import Seconds, Words

AgentName = Literal["pi", "codex", "opencode", "claude"]

_HOST = re.compile(
    r"((\*\.)?[a-z0-9][\w.-]*|\[[0-9a-f:]+\])(:(?P<port>[1-9]\d{0,4}))?", re.ASCII | re.IGNORECASE
)


def _host(text: str) -> str:
    found = _HOST.fullmatch(text.strip())
    if not found or int(found["port"] or 0) >= 2**16:
        raise ValueError("it must be `host`, `host:port` or `*.domain`, with no scheme or path")
    return found[0]


Host = Annotated[str, AfterValidator(_host)]


class AgentSettings(Section):
    """How one external agent is started. `start_seconds` also bounds a rewind's work in the agent."""

    command: Words | None = None
    env: dict[str, str] = {}
    hosts: list[Host] = Field([], description="What it may reach in an offline sandbox, besides its model.")
    start_seconds: Seconds = 90
    idle_seconds: Seconds = 600
    handover_tokens: int = Field(32_000, ge=500)
