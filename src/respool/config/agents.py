"""Settings for the external agents."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from respool.config.base import Section, lowered
from respool.config.tools import Seconds, Words

# The agents that have a driver of their own, and those that we know to speak the Agent Client Protocol.
_DRIVEN = ("pi", "codex", "opencode", "claude")
_PRESETS = ("gemini", "qwen")

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_HOST = re.compile(
    r"((\*\.)?[a-z0-9][\w.-]*|\[[0-9a-f:]+\])(:(?P<port>[1-9]\d{0,4}))?", re.ASCII | re.IGNORECASE
)


def _host(text: str) -> str:
    found = _HOST.fullmatch(text.strip())
    if not found or int(found["port"] or 0) >= 2**16:
        raise ValueError("it must be `host`, `host:port` or `*.domain`, with no scheme or path")
    return found[0]


def _place(text: str) -> str:
    if not text.startswith(("/", "~/")) or "\0" in text:
        raise ValueError("it must start with `/` or `~/`")
    return text


Host = Annotated[str, AfterValidator(_host)]
Place = Annotated[str, AfterValidator(_place)]


class AgentFolders(Section):
    """What an agent needs in a sandbox. It sees an empty stand-in for each of its `folders`.

    `read` and `write` are shown as they are, in those or elsewhere.
    """

    folders: list[Place] = Field(min_length=1)
    """The agent's own folders."""
    read: list[Place] = []
    """Paths that it may read."""
    write: list[Place] = []
    """Paths that it may write."""


class AgentSettings(Section):
    """How one external agent is started. `start_seconds` also bounds a rewind's work in the agent."""

    protocol: Annotated[Literal["acp"] | None, BeforeValidator(lowered)] = None
    """Needed for an agent that Respool does not know."""
    command: Words | None = None
    """The program and its arguments."""
    env: dict[str, str] = {}
    """More variables for its process."""
    hosts: list[Host] = Field([], description="What it may reach in an offline sandbox, besides its model.")
    start_seconds: Seconds = 90
    """How long it may take to start."""
    idle_seconds: Seconds = 600
    """After this long its process is closed. It is resumed on demand."""
    handover_tokens: int = Field(32_000, ge=500)
    """The most that it is told of a conversation that it takes over."""
    mode: str | None = Field(None, description="With ACP, the mode of a session that names none.")
    sandbox: AgentFolders | None = None


def _described(agents: dict[str, AgentSettings]) -> dict[str, AgentSettings]:
    for name, own in agents.items():
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} must be at most 64 letters, digits, `.`, `-` and `_`")
        if name == "builtin" or (name in _DRIVEN and own.protocol):
            raise ValueError(f"the name {name} is taken. Give an ACP agent another, such as {name}-acp")
        if name in _DRIVEN and (own.mode or own.sandbox):
            raise ValueError(f"`mode` and `sandbox` are for ACP agents, and {name} is none")
        if name not in (*_DRIVEN, *_PRESETS) and not (own.protocol and own.command):
            known = ", ".join((*_DRIVEN, *_PRESETS))
            raise ValueError(f'{name} is none of {known}, so it needs `protocol = "acp"` and a `command`')
    return agents


Agents = Annotated[dict[str, AgentSettings], AfterValidator(_described)]
