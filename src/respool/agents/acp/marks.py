"""Our place in a conversation. The protocol names none, and cannot cut a conversation short.

So a mark counts the prompts, and is stored before each is sent. A rewind keeps the agent's conversation only if its
target has the very same mark, and then there is nothing in it to drop.
"""

import hashlib
from dataclasses import astuple, dataclass, replace
from typing import Self

_TAIL = 200


@dataclass(frozen=True, slots=True)
class Mark:
    """`prompt` is the digest of the last prompt's last `length` characters.

    `instructions` is the digest of those that the conversation was last given.
    `mode` is the one that it began in. An agent may load it in the one that it was left in.
    """

    count: int = 0
    length: int = 0
    prompt: str = ""
    instructions: str = ""
    mode: str = ""

    @classmethod
    def read(cls, stored: str | None) -> Self:
        if stored is None:
            return cls()
        count, length, prompt, instructions, *mode = stored.split(":")
        return cls(int(count), int(length), prompt, instructions, ":".join(mode))

    def stored(self) -> str | None:
        return ":".join(map(str, astuple(self))) if self.count else None

    def next(self) -> Self:
        return replace(self, count=self.count + 1)

    def told(self, prompt: str, instructions: str) -> Self:
        tail = _tail(prompt)
        return replace(self, length=len(tail), prompt=_digest(tail), instructions=_digest(instructions))

    def has(self, instructions: str) -> bool:
        return self.instructions == _digest(instructions)


class Replay:
    """Looks for a mark's prompt in a conversation that an agent plays back, in pieces of its own choice."""

    def __init__(self, mark: Mark) -> None:
        self.has_prompt = not mark.prompt
        self._mark = mark
        self._heard = ""

    def user_said(self, piece: str) -> None:
        self._heard = _tail(self._heard + piece)
        self.has_prompt = self.has_prompt or _digest(self._heard[-self._mark.length :]) == self._mark.prompt


def _tail(text: str) -> str:
    """Agents trim and join a prompt's parts in their own ways, so spaces do not count."""
    return "".join(text.rstrip()[-_TAIL * 20 :].split())[-_TAIL:]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] if text else ""
