"""Tool calls, in a line and in full."""

import difflib
import json
from typing import Any

from rich.syntax import Syntax
from rich.text import Text

from respool.cli.output import one_line
from respool.cli.sanitize import visible
from respool.cli.terminal.markdown import highlighted
from respool.cli.terminal.patches import coloured
from respool.client.results import Approval, ToolCall
from respool.client.tool_arguments import EDITS, PATHS, changed_files, first_text, parsed, subject_of
from respool.cpu_limit import within

_DIFF_SECONDS = 1


def headline(call: ToolCall) -> Text:
    return Text.assemble((one_line(call.name), "bold"), " ", one_line(subject_of(call.arguments)[:1000]))


def details(approval: Approval) -> list[Text]:
    """What would be run or written. Every argument is shown in some form."""
    rest = parsed(approval.arguments)
    parts = [] if rest or approval.arguments in ("", "{}") else [Text(visible(approval.arguments))]
    if approval.command:
        parts.append(highlighted(approval.command, "bash"))
        rest = {name: value for name, value in rest.items() if value != approval.command}
    path = first_text(rest, PATHS) or ""
    change = _take_change(rest, path)
    parts += [Text.assemble((f"{visible(name)}: ", "dim"), _shown(value)) for name, value in rest.items()]
    return [line for part in (*parts, *change) for line in part.split("\n")]


def _take_change(arguments: dict[str, Any], path: str) -> list[Text]:
    if files := changed_files(arguments):
        del arguments["changes"]
        return [part for file in files for part in _file_change(file)]
    for old, new in EDITS:
        if isinstance(arguments.get(old), str) and isinstance(arguments.get(new), str):
            return [coloured("\n".join(_diff(arguments.pop(old), arguments.pop(new))))]
    if path and isinstance(arguments.get("content"), str):
        return [highlighted(arguments.pop("content"), Syntax.guess_lexer(path))]
    return []


def _diff(old: str, new: str) -> list[str]:
    """difflib takes cubic time on some texts. Those are shown as replaced whole."""
    before, after = old.split("\n"), new.split("\n")
    lines = within(_DIFF_SECONDS, lambda: list(difflib.unified_diff(before, after, lineterm=""))[3:])
    return [f"-{line}" for line in before] + [f"+{line}" for line in after] if lines is None else lines


def _file_change(file: dict[str, Any]) -> list[Text]:
    """One file's heading and patch. The `diff` of a file that comes or goes is its content."""
    kind = file["kind"] if isinstance(file.get("kind"), dict) else {}
    sign = {"add": "+", "delete": "-"}.get(str(kind.get("type")), "")
    heading = f"{kind.get('type', 'change')} {file['path']}"
    if moved := kind.get("move_path"):
        heading += f", moved to {moved}"
    return [
        Text(one_line(heading), "bold"),
        coloured("".join(sign + line for line in file["diff"].splitlines(keepends=True))),
    ]


def _shown(value: object) -> str:
    return visible(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2))
