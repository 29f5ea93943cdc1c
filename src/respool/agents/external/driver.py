"""What a driver of an external agent is. It speaks the agent's protocol, and leaves the rest to `external`."""

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from respool.agents.external.background import BackgroundWork
from respool.agents.external.confinement import Confinement
from respool.agents.external.options import AgentOptions
from respool.agents.external.recorder import Recorder
from respool.agents.protocol import Position
from respool.errors import RespoolError
from respool.history.entries import UserMessage
from respool.history.runs import Ending
from respool.processes.sandbox.policy import Sandbox

SLASH_COMMAND = re.compile(r"/[\w:.-]+(\s|$)")


class AgentError(RespoolError):
    """The agent cannot be started, broke its protocol, or refused something."""

    status = 502
    type = "agent_error"


class ConversationLost(AgentError):
    """The agent no longer has the conversation, or the place in it, that a position names."""


@dataclass(frozen=True, slots=True)
class Launch:
    """How to start an agent. Without a `model` it uses its own default. `instructions` add to its own.

    `denied` has the first words of each command that the server's rules deny. `hosts` are what the config lets it
    reach from an offline `sandbox`. `mode` is one of its own, and its driver tells of those in `options`.
    """

    command: tuple[str, ...]
    workspace: Path
    environment: Mapping[str, str] = field(repr=False)
    model: str | None = None
    instructions: str | None = None
    end_file: Path | None = None
    denied: tuple[tuple[str, ...], ...] = ()
    sandbox: Sandbox | None = None
    hosts: tuple[str, ...] = ()
    mode: str | None = None
    options: AgentOptions = field(default_factory=AgentOptions, compare=False)
    background: BackgroundWork = field(default_factory=BackgroundWork, compare=False)


@dataclass(frozen=True, slots=True)
class Abilities:
    """What differs between agents. All of them stream, ask for approval, stop, rewind and fork."""

    steering: bool = False
    images: bool = False
    compaction: bool = False
    compaction_focus: bool = False
    questions: bool = False
    plans: bool = False
    slash_commands: bool = False
    child_agents: bool = False
    modes: bool = False


@dataclass(frozen=True, slots=True)
class Product:
    """`oldest` is the lowest version that the driver works with, and `install` the command that gets one.

    Without `oldest`, the program is not asked for its version.
    """

    title: str
    program: str
    oldest: str | None
    install: str | None
    abilities: Abilities
    locks_conversation: bool = False  # while it is open, its user cannot resume that conversation
    copies_conversation: bool = True  # if not, it is handed the history after a rewind or a fork
    # If not, its model would not see what comes with a slash command or a denial. That waits for the next message.
    takes_notes: bool = True
    extra: str | None = None  # the one of ours that brings the program


class Driver(ABC):
    """One life of an agent's process. It is made for `open`, `fork` or `recover`, and then always closed.

    Any method may be cancelled, and reports the agent's faults as `AgentError`. A driver brings every write and
    command to `Recorder.approve`, whatever the agent's own config allows: the session's rules are applied there.
    """

    product: ClassVar[Product]

    def __init__(self, launch: Launch) -> None:
        self.launch = launch

    @classmethod
    def find(cls, path: str | None) -> tuple[str, ...] | None:
        """The agent's command, if the config names none. It must answer to `--version`. This may block."""
        found = shutil.which(cls.product.program, path=path)
        return (found,) if found else None

    @classmethod
    def version_of(cls, program: Path) -> str | None:
        """That of a program which is not asked for it, if its files say. This may block."""
        return None

    @classmethod
    def missing_package(cls) -> str | None:
        """The extra of ours that the driver needs, if that is not installed. This may block."""
        return None

    @classmethod
    def withheld(cls, environment: Mapping[str, str]) -> set[str]:
        """The variables that would make it work otherwise than it does for its user. This may block."""
        return set()

    @property
    @abstractmethod
    def confinement(self) -> Confinement | None:
        """That of its process, once that has started in a sandbox."""

    @classmethod
    @abstractmethod
    def resume_command(cls, position: Position) -> list[str]:
        """What a user runs in the workspace to go on in the agent itself. Empty if that is not known."""

    @property
    @abstractmethod
    def is_alive(self) -> bool:
        """Whether it is open and can take another prompt."""

    @abstractmethod
    async def open(self, position: Position | None) -> Position:
        """Start the agent at the end of the conversation of `position`, or in a new one, and say where it is.

        Raises `ConversationLost` rather than go on without the history.
        """

    @abstractmethod
    async def prompt(self, message: UserMessage, record: Recorder) -> Ending:
        """Send `message`, and record what the agent does until its turn is over, also after an `abort`."""

    async def steer(self, message: UserMessage) -> None:
        """Pass on input during `prompt`, which calls `Recorder.steered` once the agent takes it."""
        raise NotImplementedError

    async def compact(self, focus: str | None, record: Recorder) -> Ending:
        """Like `prompt`. If there is nothing to compact, it completes without `Recorder.compacted`."""
        raise NotImplementedError

    @abstractmethod
    async def abort(self) -> None:
        """Ask the agent to end its turn. `prompt` is still running, and the process is ended soon after."""

    @abstractmethod
    async def locate(self) -> Position:
        """Where the open conversation ends now. It is asked after every turn, however that ended."""

    @abstractmethod
    async def recover(self, position: Position) -> Position:
        """Where the conversation of `position` ends, by the files of an agent that died in a turn."""

    @abstractmethod
    async def fork(self, position: Position) -> Position:
        """Copy a conversation up to and including its mark, durably, and check the copy by reading it back.

        The original and the workspace stay as they are. Raises `ConversationLost` if the mark is not there.
        """

    @abstractmethod
    async def close(self) -> None:
        """End the process and all that it started, without its help. It may be called at any time, and twice."""
