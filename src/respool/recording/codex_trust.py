"""Asks Codex whether it will run our hooks. Only the user can trust them, and only Codex knows if they have."""

import json
import os
import signal
import subprocess
import threading
from contextlib import suppress
from typing import Any

from respool import __version__
from respool.recording.command import MODULE
from respool.safe_json import as_object, as_objects, as_text

HOW_TO_TRUST = (
    "Codex runs a hook only once you have trusted it. Start `codex`, and at “Hooks need review” review "
    "Respool's hooks and trust them. Later, /hooks does the same."
)

_SECONDS = 20
_LIST_ID = 2
_REQUESTS = (
    {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "respool", "version": __version__}}},
    {"method": "initialized"},
    {"id": _LIST_ID, "method": "hooks/list", "params": {}},
)


def our_hooks(program: list[str]) -> list[dict[str, Any]] | None:
    """Our hooks as Codex lists them, each with `enabled` and `trustStatus`. None if it does not say."""
    try:
        result = _ask(program).get("result")
    except (OSError, ValueError):
        return None
    if result is None:
        return None
    hooks = [
        hook for place in as_objects(as_object(result).get("data")) for hook in as_objects(place.get("hooks"))
    ]
    return [hook for hook in hooks if MODULE in as_text(hook.get("command"))]


def _ask(program: list[str]) -> dict[str, Any]:
    with subprocess.Popen(
        [*program, "app-server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # its launcher and the program itself are ended together
    ) as codex:
        assert codex.stdin and codex.stdout

        def end() -> None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(codex.pid, signal.SIGKILL)

        timer = threading.Timer(_SECONDS, end)
        timer.start()
        try:
            codex.stdin.write("".join(f"{json.dumps(each)}\n" for each in _REQUESTS).encode())
            codex.stdin.flush()
            messages = (as_object(json.loads(line)) for line in codex.stdout)
            return next((each for each in messages if each.get("id") == _LIST_ID), {})
        finally:
            timer.cancel()
            end()
