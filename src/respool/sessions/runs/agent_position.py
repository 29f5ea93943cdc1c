"""Where an external agent's own conversation is, as sessions and checkpoints store it."""

import shlex
from dataclasses import asdict, dataclass

import orjson

from respool.agents.protocol import Position
from respool.agents.registry import agent_names, driver_of
from respool.config import Settings
from respool.history.sessions import Session


@dataclass(frozen=True, slots=True)
class AgentPosition:
    """A position in an agent's conversation, and how much of our history that has.

    It lacks the entries behind `lacks_after`, and is told of them with its next input.
    """

    position: Position | None = None
    lacks_after: int | None = 0

    @classmethod
    def read(cls, stored: str | None) -> "AgentPosition":
        if stored is None:
            return cls()
        fields = orjson.loads(stored)
        position = Position(fields["session"], fields.get("mark"), fields.get("file"))
        return cls(position, fields.get("lacks_after"))

    def stored(self) -> str | None:
        if self.position is None:
            return None
        fields = asdict(self.position) | {"lacks_after": self.lacks_after}
        return orjson.dumps({name: value for name, value in fields.items() if value is not None}).decode()

    @property
    def resumable(self) -> Position | None:
        """Agents do not keep a conversation that holds nothing."""
        return self.position if self.position and self.position.mark else None


def resume_command(settings: Settings, session: Session) -> str | None:
    """A shell line that goes on with the session in the agent itself."""
    position = AgentPosition.read(session.position).resumable
    if position is None or session.workspace is None or session.agent not in agent_names(settings):
        return None
    words = driver_of(settings, session.agent).resume_command(position)
    return f"cd {shlex.quote(session.workspace)} && {shlex.join(words)}" if words else None


def files_of(stored: list[str | None]) -> list[str]:
    """The agent's files behind some positions or, where it names none, its ids for them."""
    positions = (AgentPosition.read(each).resumable for each in stored)
    return list(dict.fromkeys(each.file or each.session for each in positions if each))
