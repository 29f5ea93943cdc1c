"""A tool call as the protocol describes it, in the names and arguments that our rules and diffs know."""

import difflib
import shlex
from dataclasses import dataclass, field

from acp import schema

from respool.safe_json import JsonObject, as_object, as_text

CHANGES_FILES = ("edit", "delete", "move")

_NAMES = {"execute": "shell", "read": "read", "edit": "edit", "delete": "delete", "move": "move"}
_CONTEXT_LINES = 3

Report = schema.ToolCallStart | schema.ToolCallUpdate


@dataclass(slots=True)
class Call:
    """All that has been said of a call so far. Each report replaces the fields that it has.

    `key` is unique in its turn, which the agent's id need not be.
    """

    key: str
    own_name: str = ""
    title: str = ""
    kind: str = "other"
    status: str = "pending"
    given: JsonObject = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)
    diffs: list[schema.FileEditToolCallContent] = field(default_factory=list)
    blocks: list[JsonObject] = field(default_factory=list)
    raw_output: object = None
    is_recorded: bool = False

    def update(self, report: Report) -> None:
        self.own_name = self.own_name or _own_name(report)
        self.title = report.title or self.title
        self.kind = report.kind or self.kind
        self.status = report.status or self.status
        self.given = as_object(report.raw_input) or self.given
        self.paths = [each.path for each in report.locations or ()] or self.paths
        self.raw_output = report.raw_output or self.raw_output
        content = report.content or ()
        self.diffs = [
            each for each in content if isinstance(each, schema.FileEditToolCallContent)
        ] or self.diffs
        if report.content is not None:
            shown = [each.content for each in content if isinstance(each, schema.ContentToolCallContent)]
            self.blocks = [each.model_dump(by_alias=True, exclude_none=True) for each in shown]

    @property
    def is_over(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def text(self) -> str:
        return "\n".join(as_text(block["text"]) for block in self.blocks if "text" in block)

    @property
    def command(self) -> str | None:
        """An agent that does not give a call's input, as Gemini CLI, has the command as its title."""
        if self.kind != "execute":
            return None
        given = self.given.get("command") or self.given.get("cmd")
        return shlex.join(map(str, given)) if isinstance(given, list) else as_text(given) or self.title

    def described(self) -> tuple[str, JsonObject]:
        """Its name and arguments. This takes as long as its diffs are large."""
        if len(self.diffs) > 1:
            return "patch", {"changes": [*map(_change, self.diffs)]}
        if self.diffs:
            return self._as_file_tool(self.diffs[0])
        name = _NAMES.get(self.kind) or self.own_name or (self.title if self.kind == "other" else self.kind)
        if self.command is not None:
            return name, self.given | {"command": self.command}
        return name, self.given or ({"path": self.paths[0]} if self.paths else {}) | {"title": self.title}

    def _as_file_tool(self, diff: schema.FileEditToolCallContent) -> tuple[str, JsonObject]:
        if not diff.old_text or self.own_name == "write_file" or "content" in self.given:
            return "write", {"path": diff.path, "content": diff.new_text}
        old, new = _changed_part(diff.old_text, diff.new_text)
        return "edit", {"path": diff.path, "old": old, "new": new}


def _own_name(report: Report) -> str:
    """Qwen Code has it among its extensions, and Gemini CLI at the start of the id."""
    prefix, separator, _ = report.tool_call_id.rpartition("__")
    return (
        report.name or as_text(as_object(report.field_meta).get("toolName")) or (prefix if separator else "")
    )


def _changed_part(old: str, new: str) -> tuple[str, str]:
    """Agents send whole files. This keeps the lines that differ, and enough around them to find their place."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    head = _common_lines(before, after)
    tail = _common_lines(before[head:][::-1], after[head:][::-1])
    context = _CONTEXT_LINES
    while True:
        start, cut = max(head - context, 0), max(tail - context, 0)
        part = "".join(before[start : len(before) - cut])
        if old.find(part) == old.rfind(part):
            return part, "".join(after[start : len(after) - cut])
        context *= 2


def _common_lines(one: list[str], other: list[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _change(diff: schema.FileEditToolCallContent) -> JsonObject:
    if not diff.old_text:
        return {"path": diff.path, "kind": {"type": "add"}, "diff": diff.new_text}
    old, new = (each.splitlines() for each in (diff.old_text, diff.new_text))
    hunks = list(difflib.unified_diff(old, new, lineterm=""))[2:]
    return {"path": diff.path, "kind": {"type": "update"}, "diff": "".join(f"{line}\n" for line in hunks)}
