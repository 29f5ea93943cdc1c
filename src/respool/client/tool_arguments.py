"""Reads a tool call's arguments, for showing them. Each agent has its own names for the same ones."""

import json
from typing import Any

PATHS = ("path", "file_path", "filePath")
_SUBJECTS = ("command", "cmd", *PATHS, "query", "pattern", "url", "description", "task", "name")
EDITS = (("old", "new"), ("old_string", "new_string"), ("oldString", "newString"), ("oldText", "newText"))


def subject_of(arguments: str) -> str:
    """What a call is about: its command, its files, or else all of its arguments."""
    fields = parsed(arguments)
    paths = ", ".join(file["path"] for file in changed_files(fields))
    return first_text(fields, _SUBJECTS) or paths or ("" if arguments == "{}" else arguments)


def parsed(arguments: str) -> dict[str, Any]:
    try:
        value = json.loads(arguments)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def first_text(arguments: dict[str, Any], names: tuple[str, ...]) -> str | None:
    return next((arguments[name] for name in names if isinstance(arguments.get(name), str)), None)


def changed_files(arguments: dict[str, Any]) -> list[dict[str, Any]]:
    """The files that a call changes, as Codex lists them."""
    files = arguments.get("changes")
    is_list = isinstance(files, list) and all(
        isinstance(file, dict) and isinstance(file.get("path"), str) and isinstance(file.get("diff"), str)
        for file in files
    )
    return list(arguments["changes"]) if is_list else []
