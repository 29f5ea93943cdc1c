"""What an agent offers its user: its own modes, commands and models."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Choice:
    id: str
    name: str
    description: str | None = None


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    description: str


@dataclass(slots=True)
class AgentOptions:
    """A driver fills these in as its agent tells them. `default_mode` is that of a session which names none."""

    modes: tuple[Choice, ...] = ()
    default_mode: str | None = None
    commands: tuple[Command, ...] = ()
    models: tuple[Choice, ...] = ()
