"""Settings for the external agents."""

from typing import Annotated, Literal

from pydantic import Field

from respool.config.base import Section
from respool.config.tools import Seconds, Words

AgentName = Literal["pi", "codex", "opencode", "claude"]
Host = Annotated[str, Field(pattern=r"^((\*\.)?[A-Za-z0-9][\w.-]*|\[[0-9A-Fa-f:]+\])(:[1-9]\d{0,4})?$")]


class AgentSettings(Section):
    """How one external agent is started. `start_seconds` also bounds a rewind's work in the agent."""

    command: Words | None = None
    env: dict[str, str] = {}
    hosts: list[Host] = Field([], description="What it may reach in an offline sandbox, besides its model.")
    start_seconds: Seconds = 90
    idle_seconds: Seconds = 600
    handover_tokens: int = Field(32_000, ge=500)
