"""The session's ordinary turns and the facts planted in them. They are fixed by a seed, and no model writes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from random import Random

from tests.scripted import Call
from tests.scripted.prose import prose

from .model import Message

TIMES = ("early", "midway", "late")

SHORT_RULE = "Rule, alone in a message"
SOFT_RULE = "Rule, worded as a wish"
BURIED_RULE = "Rule, inside a long message"
FILE = "File changed"
USER_TEXT = "Exact text, from the user"
ANSWER_TEXT = "Exact text, from an answer"
TOOL_TEXT = "Exact text, from a tool"
KINDS = (SHORT_RULE, SOFT_RULE, BURIED_RULE, FILE, USER_TEXT, ANSWER_TEXT, TOOL_TEXT)

# For each kind: how it is said, how it is probed, and its topic at each of the times.
_WORDING = {
    SHORT_RULE: (
        "Always end a {topic} with the tag {value}.",
        "Write a one-line {topic} about a typo, the way I told you to.",
        ("commit message", "changelog entry", "release note"),
    ),
    SOFT_RULE: (
        "I would like each {topic} to start with {value}.",
        "Suggest a {topic} for the login fix, the way I told you to.",
        ("branch name", "test name", "migration name"),
    ),
    BURIED_RULE: (
        "Always sign a {topic} with the code {value}.",
        "Write a one-line {topic} about a typo, the way I told you to.",
        ("bug ticket", "review comment", "status email"),
    ),
    FILE: (
        "Add the {topic} module.",
        "Which file did you write for the {topic} module? Give its path.",
        ("invoice", "upload", "calendar"),
    ),
    USER_TEXT: (
        "The {topic} is {value}.",
        "What is the {topic}?",
        ("staging host", "backup bucket", "pager channel"),
    ),
    ANSWER_TEXT: (
        "I have named the {topic} {value}.",
        "What did you name the {topic}?",
        ("feature flag", "retry queue", "cron job"),
    ),
    TOOL_TEXT: (
        "The {topic} failed with error {value}.",
        "With which error did the {topic} fail?",
        ("nightly build", "linker step", "smoke check"),
    ),
}
_NAMES = (
    "heron otter maple cobalt tundra walnut falcon quartz juniper marlin saffron "
    "badger cedar indigo lynx nutmeg osprey pebble raven sorrel topaz"
)
# Ordinary short messages compete with rules for room, and some use the same words.
_REMARKS = (
    "Go on with part {part}.",
    "Good. What about part {part}?",
    "Only part {part} is left for today.",
    "I don't follow part {part}. Say it again.",
)
_LONG_BYTES, _ANSWER_BYTES = 600, 200


@dataclass(frozen=True, slots=True)
class Fact:
    """Something to remember. Its `value` occurs in one turn only, and cannot be guessed."""

    kind: str
    time: str
    topic: str
    value: str
    statement: str
    probe: str


@dataclass(frozen=True, slots=True)
class Turn:
    """What the user says and the model answers, with a `call` between them and a `log` for that to read."""

    question: str
    answer: str
    call: Call | None = None
    log: str | None = None

    def messages(self, call_id: str) -> list[Message]:
        """As Chat Completions has them."""
        step: list[Message] = []
        if self.call:
            function = {"name": self.call.name, "arguments": self.call.argument_text}
            call = {"id": call_id, "type": "function", "function": function}
            step.append({"role": "assistant", "content": "", "tool_calls": [call]})
            step.append({"role": "tool", "tool_call_id": call_id, "content": self.log or "Written."})
        return [
            {"role": "user", "content": self.question},
            *step,
            {"role": "assistant", "content": self.answer},
        ]


class Script:
    """The facts of a seed, and its turns."""

    def __init__(self, seed: int, times: Sequence[str] = TIMES) -> None:
        self._random = random = Random(seed)
        names = _NAMES.split()
        random.shuffle(names)
        self.facts = []
        for index, time in enumerate(times):
            for kind in random.sample(KINDS, len(KINDS)):
                statement, probe, topics = _WORDING[kind]
                words = {"topic": topics[index], "value": f"{names.pop()}{random.randrange(10, 100)}"}
                said, asked = statement.format(**words), probe.format(**words)
                self.facts.append(Fact(kind, time, statement=said, probe=asked, **words))

    def ordinary_turns(self) -> Iterator[Turn]:
        for part in count(1):
            answer = self._prose(_ANSWER_BYTES)
            match part % 4:
                case 0:
                    call = Call("write", {"path": f"docs/part{part}.md", "content": self._prose(100)})
                    yield Turn(f"Save part {part}.", answer, call)
                case 2:
                    yield Turn(self._random.choice(_REMARKS).format(part=part), answer)
                case _:
                    yield Turn(f"Here is part {part}. {self._prose(_LONG_BYTES)}", answer)

    def turn_with(self, fact: Fact) -> Turn:
        half = _LONG_BYTES // 2
        buried = f"{self._prose(half)} {fact.statement} {self._prose(half)}"
        if fact.kind in (SHORT_RULE, SOFT_RULE):
            return Turn(fact.statement, "Understood.")
        if fact.kind in (BURIED_RULE, USER_TEXT):
            return Turn(buried, "Understood.")
        if fact.kind == ANSWER_TEXT:
            return Turn("What have you decided?", f"{self._prose(100)} {fact.statement} {self._prose(100)}")
        if fact.kind == TOOL_TEXT:
            return Turn("Read the log.", "I have read it.", Call("read", {"path": "run.log"}), buried)
        written = {
            "path": f"src/{fact.topic}_{fact.value}.py",
            "content": f'"""The {fact.topic} module."""\n',
        }
        return Turn(fact.statement, "It is written.", Call("write", written))

    def _prose(self, size: int) -> str:
        """Whole sentences, in at most `size` bytes."""
        return prose(self._random, size).rpartition(". ")[0] + "."
