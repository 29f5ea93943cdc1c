"""Tool calls and patches, as an editor shows them: with a kind, locations and diffs. No I/O."""

import os
import re
from typing import Any

from acp import schema

from respool.client.tool_arguments import EDITS, PATHS, changed_files, first_text, parsed, subject_of
from respool.text import one_line

_TITLE_LENGTH = 200
_NAMES: dict[schema.ToolKind, str] = {
    "read": "read view_image read_file read_many_files history_read skill",
    "edit": "write edit multiedit notebookedit patch apply_patch write_file replace",
    "search": "search grep grep_search glob find ls list list_directory history_search",
    "execute": "shell bash exec_command run_shell_command",
    "fetch": "fetch webfetch websearch web_fetch web_search google_web_search",
    "think": "think delegate task agent plan todowrite todo_write update_plan",
    "delete": "delete",
    "move": "move",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_HUNK = re.compile(r"^@@(?: -(\d+)\S* \+\S+ @@)?.*\n?", re.MULTILINE)
_SECTION = re.compile(r"^\*\*\* (Add|Update|Delete) File: *(.*)\n?", re.MULTILINE)

Diff = schema.FileEditToolCallContent


def describe(call_id: str, name: str, arguments: str, folder: str) -> schema.ToolCallUpdate:
    """A call, from its arguments alone. `folder` is what relative paths start from."""
    fields = parsed(arguments)
    kind = _KINDS.get(name.partition(" ")[0].lower(), "execute" if "command" in fields else "other")
    named = first_text(fields, PATHS)
    diffs = _diffs_in(fields, named and absolute(folder, named), folder) if kind == "edit" else []
    paths = [absolute(folder, named)] if named else list(dict.fromkeys(each.path for each in diffs))
    subject = ", ".join(paths) if diffs else subject_of(arguments)
    return schema.ToolCallUpdate(
        tool_call_id=call_id,
        title=one_line(f"{name} {subject.replace(f'{folder}/', '') if paths else subject}", _TITLE_LENGTH),
        kind=kind,
        content=[*diffs],
        locations=[schema.ToolCallLocation(path=path) for path in paths],
        raw_input=fields or arguments,
    )


def absolute(folder: str, path: str) -> str:
    return os.path.normpath(os.path.join(folder, path))  # noqa: PTH118


def diffs_of(path: str, patch: str, *, is_new: bool = False) -> list[Diff]:
    """A unified patch, as the text before and after each of its hunks."""
    _, *pieces = _HUNK.split(patch)
    return [
        Diff(path=path, old_text=None if is_new else _side(hunk, "-"), new_text=_side(hunk, "+"))
        for hunk in pieces[1::2]
    ]


def first_line_of(patch: str) -> int | None:
    found = _HUNK.search(patch)
    return int(found[1]) or None if found and found[1] else None


def _side(hunk: str, sign: str) -> str:
    lines = re.sub(r"\n\\.*", "\0", hunk).split("\n")  # the remark that a line has no end
    return "".join(f"{line[1:]}\n" for line in lines if line.startswith((" ", sign))).replace("\0\n", "")


def _diffs_in(fields: dict[str, Any], path: str | None, folder: str) -> list[Diff]:
    if files := changed_files(fields):
        return [diff for file in files for diff in _of_codex(absolute(folder, file["path"]), file)]
    if envelope := first_text(fields, ("patchText",)):
        return _of_envelope(envelope, folder)
    if path is None:
        return []
    if isinstance(fields.get("content"), str):
        return [Diff(path=path, new_text=fields["content"])]
    edits = fields["edits"] if isinstance(fields.get("edits"), list) else [fields]
    return [
        Diff(path=path, old_text=edit[old], new_text=edit[new])
        for edit in edits
        for old, new in EDITS
        if isinstance(edit, dict) and isinstance(edit.get(old), str) and isinstance(edit.get(new), str)
    ]


def _of_codex(path: str, file: dict[str, Any]) -> list[Diff]:
    """The `diff` of a file that comes or goes is its content."""
    match file.get("kind"):
        case {"type": "add"}:
            return [Diff(path=path, new_text=file["diff"])]
        case {"type": "delete"}:
            return [Diff(path=path, old_text=file["diff"], new_text="")]
    return diffs_of(path, file["diff"])


def _of_envelope(patch: str, folder: str) -> list[Diff]:
    """The files of a patch that starts with `*** Begin Patch`. A first hunk need not have a heading."""
    _, *pieces = _SECTION.split(patch)
    diffs = []
    for verb, path, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        hunks = body if body.startswith("@@") else f"@@\n{body}"
        diffs += diffs_of(absolute(folder, path.strip()), hunks, is_new=verb == "Add")
    return diffs
