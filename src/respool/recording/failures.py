"""The last failure of each agent's hooks, as one small file in the data folder."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

_MAX_REASON = 500


@dataclass(frozen=True, slots=True)
class Failure:
    """An event that did not reach the server in time. It `is_over` once a later one has."""

    at: int
    event: str
    reason: str
    is_over: bool = False


def last_failure(data: Path, agent: str) -> Failure | None:
    try:
        return Failure(**json.loads(_file(data, agent).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def note_failure(data: Path, agent: str, event: str, reason: str) -> None:
    _save(data, agent, Failure(int(time.time()), event, reason[:_MAX_REASON]))


def note_success(data: Path, agent: str) -> None:
    failure = last_failure(data, agent)
    if failure and not failure.is_over:
        _save(data, agent, replace(failure, is_over=True))


def _file(data: Path, agent: str) -> Path:
    return data / f"hook-failure-{agent}.json"


def _save(data: Path, agent: str, failure: Failure) -> None:
    """The failure may be that the folder cannot be written, and then there is nowhere to say so."""
    draft = data / f"hook-failure-{os.getpid()}.new"
    with suppress(OSError):
        try:
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.touch(0o600)
            draft.write_text(json.dumps(asdict(failure)))
            draft.replace(_file(data, agent))
        finally:
            draft.unlink(missing_ok=True)
