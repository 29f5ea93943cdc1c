"""Ids as callers see them, and the clock."""

import itertools
import re
import secrets
import time


def new_uid() -> str:
    return secrets.token_hex(12)


def now() -> int:
    """Milliseconds since the epoch: the unit of every stored time."""
    return time.time_ns() // 1_000_000


class ItemIds:
    """Ids for what one run produces. They count up behind a shared stem, so they compress to nothing."""

    def __init__(self, run_uid: str, first: int = 0) -> None:
        self._stem = run_uid[:12]
        self._counter = itertools.count(first)

    def next(self) -> str:
        return f"{self._stem}{next(self._counter)}"


def entry_ref(entry_id: int) -> str:
    return f"e{entry_id}"


def parse_entry_ref(ref: str) -> int | None:
    return int(ref[1:]) if re.fullmatch(r"e[0-9]{1,18}", ref) else None
