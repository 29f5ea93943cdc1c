"""What the prompt tells the chat."""

from dataclasses import dataclass
from enum import Enum, auto


@dataclass(frozen=True, slots=True)
class Line:
    """A message or a command."""

    text: str
    steers: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Question:
    """Something that the chat asks. A sudden one is no reply to what the user has just done."""

    text: str
    is_sudden: bool = False
    choices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Answer:
    """The reply to a question. Of one with choices, it is the index, or empty if none was chosen."""

    question: Question
    text: str


class Wish(Enum):
    """What a key or a signal asks for."""

    STOP = auto()
    INTERRUPT = auto()
    TAKE_BACK = auto()
    TOGGLE_PLAN = auto()
    LEAVE = auto()
    TERMINATE = auto()


Intent = Line | Answer | Wish
