"""Settings for the external agents."""

from typing import Literal

from pydantic import Field

from respool.config.base import Section
from respool.config.tools import Seconds, Words

AgentName = Literal["pi", "codex", "opencode", "claude"]


class AgentSettings(Section):
    """How one external agent is started. `start_seconds` also bounds a rewind's work in the agent."""

    command: Words | None = None
    env: dict[str, str] = {}
    start_seconds: Seconds = 90
    idle_seconds: Seconds = 600
    handover_tokens: int = Field(32_000, ge=500)
