"""What a call of any agent's file tool means to do, read from its arguments. No I/O."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from respool.safe_json import JsonObject, as_object, as_objects, as_text
from respool.tools.documents import Document
from respool.tools.files import FileRefused
from respool.tools.hunks import apply_hunks, hunks_of_envelope, hunks_of_unified

_WRITERS = ("write", "edit", "multiedit", "notebookedit", "patch", "apply_patch")
_PATHS = ("path", "file_path", "filePath", "notebook_path")
_OLD = ("old", "old_string", "oldString", "oldText")
_NEW = ("new", "new_string", "newString", "newText")
_ALL = ("all", "replace_all", "replaceAll")

_SECTION = re.compile(r"^[ \t]*\*\*\* (Add|Update|Delete) File:(.*)\n?", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* Move to:(.*)\n?")
_PI_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


@dataclass(frozen=True, slots=True)
class Intent:
    """A change to one file. `compose` turns its content into the new one, where None stands for no file.

    It raises `FileRefused` if the outcome cannot be told.
    """

    path: str
    compose: Callable[[bytes | None], bytes | None]
    move_to: str | None = None
    deletes: bool = False


def intents_of(tool: str, arguments: JsonObject) -> list[Intent]:
    """Empty for a call that is no file tool's."""
    name = tool.partition(" ")[0]  # a remark may follow, as in `Write (protected path)`
    if name.lower() not in _WRITERS:
        return []
    if "changes" in arguments:
        return [_of_codex(change) for change in as_objects(arguments["changes"])]
    if "patchText" in arguments:
        return _of_envelope(as_text(arguments["patchText"]))
    path = _first_text(arguments, _PATHS)
    if not path:
        return []
    content = arguments.get("content")
    if name.lower() == "write" and isinstance(content, str):
        return [Intent(path, lambda _: content.encode())]
    edits = as_objects(arguments.get("edits")) or [arguments]
    # Pi finds all of its edits in the file as it was. The others find each in the result of the last.
    return [Intent(path, partial(_edited_at_once if "oldText" in edits[0] else _edited_in_turn, edits))]


def path_for(agent: str, folder: str, name: str) -> str:
    """The absolute path that an external agent takes `name` to mean."""
    if agent == "pi":
        name = _PI_SPACES.sub(" ", name).removeprefix("@").removeprefix("file://")
    if agent in ("pi", "claude") and name.startswith("~/"):
        name = os.path.expanduser(name)  # noqa: PTH111
    return os.path.normpath(os.path.join(folder, name))  # noqa: PTH118


def _first_text(arguments: JsonObject, names: tuple[str, ...]) -> str | None:
    return next((arguments[name] for name in names if isinstance(arguments.get(name), str)), None)


def _document(content: bytes | None) -> Document:
    if content is None:
        raise FileRefused("does not exist")
    return Document.decode(content)


def _replacement(edit: JsonObject) -> tuple[str, str]:
    old, new = _first_text(edit, _OLD), _first_text(edit, _NEW)
    if old is None or new is None:
        raise FileRefused("is changed in a way that cannot be shown as a diff")
    return old, new


def _places(document: Document, old: str, *, everywhere: bool = False) -> list[tuple[int, int]]:
    places = document.find(old) if old else []
    if not places:
        raise FileRefused("does not hold exactly the text that the agent wants to replace")
    if not (everywhere or document.holds_once(old)):
        raise FileRefused("holds the text that the agent wants to replace more than once")
    return places


def _edited_in_turn(edits: list[JsonObject], content: bytes | None) -> bytes | None:
    for edit in edits:
        old, new = _replacement(edit)
        if not old:
            content = new.encode()
            continue
        document = _document(content)
        if "old_string" in edit and not new and not old.endswith("\n") and document.find(f"{old}\n"):
            old += "\n"  # Claude Code removes the line end along with the text
        places = _places(document, old, everywhere=any(edit.get(name) for name in _ALL))
        content = document.replaced(places, new).encode()
    return content


def _edited_at_once(edits: list[JsonObject], content: bytes | None) -> bytes:
    document = _document(content)
    found = [(_places(document, old), new) for old, new in map(_replacement, edits)]
    for places, new in sorted(found, reverse=True):
        document = document.replaced(places, new)
    return document.encode()


def _of_codex(change: JsonObject) -> Intent:
    """The `diff` of a file that comes or goes is its content."""
    path, diff, kind = as_text(change.get("path")), as_text(change.get("diff")), as_object(change.get("kind"))
    if kind.get("type") == "add":
        return Intent(path, lambda _: diff.encode())
    if kind.get("type") == "delete":
        return Intent(path, lambda _: None, deletes=True)
    move_to = as_text(kind.get("move_path")) or None
    return Intent(path, lambda content: apply_hunks(_document(content), hunks_of_unified(diff)), move_to)


def _of_envelope(patch: str) -> list[Intent]:
    """The files of a patch that starts with `*** Begin Patch`."""
    _, *pieces = _SECTION.split(patch.rpartition("*** End Patch")[0] or patch)
    sections = zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)
    return [_of_section(verb, path.strip(), body) for verb, path, body in sections]


def _of_section(verb: str, path: str, body: str) -> Intent:
    if verb == "Add":
        text = "".join(f"{line[1:]}\n" for line in body.split("\n") if line.startswith("+"))
        return Intent(path, lambda _: text.encode())
    if verb == "Delete":
        return Intent(path, lambda _: None, deletes=True)
    move = _MOVE.match(body)
    move_to = move[1].strip() if move else None
    return Intent(path, lambda content: apply_hunks(_document(content), hunks_of_envelope(body)), move_to)
