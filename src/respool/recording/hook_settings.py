"""Our entries among the hooks of Claude Code's `settings.json` and Codex's `hooks.json`, which have one shape:

    {"hooks": {EVENT: [{"hooks": [HANDLER, ...]}, ...]}}

A text of None stands for a file that does not exist.
"""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from respool.recording import json_text
from respool.recording.command import MODULE, HookCommand
from respool.recording.json_text import Place

# Removing our entries removes what they leave empty. If it was there and empty before, an entry says so.
_KEEP = " # keep the empty "
_LEVELS = ("file", "object", "hooks", "list")
_NEW_FILE = "{}\n"


@dataclass(frozen=True, slots=True)
class Entry:
    """One handler of ours."""

    event: str
    place: Place
    handler: dict[str, Any]
    command: HookCommand

    @property
    def kept(self) -> str:
        _, mark, level = str(self.handler["command"]).rpartition(_KEEP)
        return level if mark and level in _LEVELS else ""


def parse(text: str | None) -> dict[str, Any]:
    """Raises ValueError, with the reason, for settings that we cannot safely add to."""
    settings = json.loads(text) if text and text.strip() else {}
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    if not isinstance(settings.get("hooks", {}), dict):
        raise ValueError("its `hooks` is not an object")
    return settings


def entries(text: str | None) -> list[Entry]:
    found = []
    for event, groups in parse(text).get("hooks", {}).items():
        for group_index, group in _objects(groups):
            for index, handler in _objects(group.get("hooks")):
                if command := _command_of(handler):
                    found.append(
                        Entry(event, ("hooks", event, group_index, "hooks", index), handler, command)
                    )
    return found


def with_hooks(text: str | None, command: HookCommand, timeouts: Mapping[str, int]) -> str | None:
    """With one handler of ours for each event. An old one keeps its place, by which Codex knows the others."""
    for event, seconds in timeouts.items():
        old = next((each for each in entries(text) if each.event == event), None)
        if text is None or old is None:
            text = _add(text, event, command, seconds)
        elif old.handler != _handler(command, seconds, old.kept):
            text = json_text.replace(text, old.place, _handler(command, seconds, old.kept))
    found = entries(text)
    firsts = {each.event: each for each in reversed(found) if each.event in timeouts}
    return _remove(text, [each for each in found if each not in firsts.values()])


def without_hooks(text: str | None) -> str | None:
    return _remove(text, entries(text))


def _handler(command: HookCommand, seconds: int, kept: str) -> dict[str, Any]:
    # The shell's parent is the agent. The rest keeps it quiet once this Python or Respool is gone.
    line = f"{shlex.join(command.words)} --pid=$PPID 2>/dev/null || cat >/dev/null"
    return {"type": "command", "command": line + (_KEEP + kept if kept else ""), "timeout": seconds}


def _add(text: str | None, event: str, command: HookCommand, seconds: int) -> str:
    settings = parse(text)
    hooks = settings.get("hooks")

    def group(kept: str) -> object:
        return {"hooks": [_handler(command, seconds, kept)]}

    if text is None or not text.strip():
        new = {event: [group("" if text is None else "file")]}
        return json_text.add(_NEW_FILE + (text or ""), (), "hooks", new)
    if hooks is None:
        return json_text.add(text, (), "hooks", {event: [group("" if settings else "object")]})
    if event not in hooks:
        return json_text.add(text, ("hooks",), event, [group("" if hooks else "hooks")])
    if not isinstance(hooks[event], list):
        raise ValueError(f"its `hooks.{event}` is not a list")
    return json_text.add(text, ("hooks", event), None, group("" if hooks[event] else "list"))


def _remove(text: str | None, unwanted: list[Entry]) -> str | None:
    if text is None or not unwanted:
        return text
    kept = {each.kept for each in unwanted}
    for entry in reversed(unwanted):
        shallowest = 3 if entry.kept == "list" else 2 if "hooks" in kept else 1
        place = entry.place
        while len(place) > shallowest and _is_alone(text, place):
            place = place[:-1]
        text = json_text.remove(text, place)
    if parse(text) or "object" in kept:
        return text
    return text.removeprefix("{}").removeprefix("\r").removeprefix("\n") if "file" in kept else None


def _is_alone(text: str, place: Place) -> bool:
    """Whether what holds it would be of no use without it. A group's other keys only describe its handlers."""
    container: Any = parse(text)
    for key in place[:-1]:
        container = container[key]
    return len(place) == 4 or len(container) == 1


def _objects(value: object) -> list[tuple[int, dict[str, Any]]]:
    items = value if isinstance(value, list) else []
    return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]


def _command_of(handler: dict[str, Any]) -> HookCommand | None:
    line = handler.get("command")
    if not (isinstance(line, str) and MODULE in line):
        return None
    try:
        return HookCommand.parse(shlex.split(line))
    except ValueError:
        return None
