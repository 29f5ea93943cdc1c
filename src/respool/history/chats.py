"""Chats in other apps: where an answer goes, and who may write there."""

import re
from dataclasses import dataclass
from typing import Literal

ChatKind = Literal["direct", "group"]

_KEY_NAME = re.compile(r"bridge-([a-z]+)(?:-[0-9]+)?")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")


@dataclass(frozen=True, slots=True)
class Address:
    """A chat or a thread in it, by its platform's ids. `reply_to` is the message that is being answered."""

    bridge: str
    kind: ChatKind
    chat: str
    thread: str | None = None
    reply_to: str | None = None


@dataclass(frozen=True, slots=True)
class Delivery:
    """A run's answer or a notice, which a bridge has yet to show. `state` is the bridge's own JSON."""

    id: int
    to: Address
    run_id: int | None
    notice: str | None
    state: str | None
    created_at: int


@dataclass(frozen=True, slots=True)
class Pairing:
    """A sender who waits with a `code`, or has been let in."""

    bridge: str
    sender: str
    name: str
    code: str | None
    created_at: int
    paired_at: int | None = None


def bridge_of_key(name: str) -> str | None:
    """A revoked key's name stays taken, so the one that follows `bridge-slack` is `bridge-slack-2`."""
    found = _KEY_NAME.fullmatch(name)
    return found[1] if found else None


def is_earlier(message: str, other: str) -> bool:
    """Every platform's ids are numbers that rise within a chat. Of other ids, the order is not known."""
    if not (_NUMBER.fullmatch(message) and _NUMBER.fullmatch(other)):
        return False
    return [*map(int, message.split("."))] < [*map(int, other.split("."))]
