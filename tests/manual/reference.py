"""Writes the reference pages from the commands and the settings: `python -m tests.manual.reference`."""

import ast
import inspect
import json
from collections import Counter
from itertools import pairwise
from typing import Literal, get_args, get_origin

import click

from respool.cli import respool
from respool.config import Settings
from respool.config.base import Section
from tests.manual.pages import DOCS

NOTICE = "<!-- Written by `python -m tests.manual.reference`. Change the source, not this page. -->"
NOT_SET_BY_USERS = {"config_file"}
SHARED_FROM = 8  # an option that so many commands have is listed once
LONGEST_DEFAULT = 40


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def _cell(text):
    return " ".join(text.split()).replace("|", r"\|")


def commands_page():
    contexts = list(_contexts(click.Context(respool, info_name="respool")))[1:]
    counts = Counter(option for context in contexts for option in _options(context))
    shared = [option for option, count in counts.items() if count >= SHARED_FROM]
    parts = [
        "# Commands",
        NOTICE,
        "`respool COMMAND --help` adds examples, and [The terminal](cli.md) explains the main commands.",
        "Many commands share these options:",
        table(["Option", "Meaning"], [(f"`{flags}`", text) for flags, text in shared]),
        table(["Command", "What it does", "Options"], [_command_row(each, shared) for each in contexts]),
    ]
    return "\n\n".join(parts) + "\n"


def _contexts(context):
    yield context
    group = context.command
    for name in group.list_commands(context) if isinstance(group, click.Group) else []:
        command = group.get_command(context, name)
        if not command.hidden:
            yield from _contexts(click.Context(command, context, name))


def _options(context):
    options = [each for each in context.command.params if isinstance(each, click.Option)]
    return list(filter(None, (option.get_help_record(context) for option in options)))


def _command_row(context, shared):
    arguments = [piece for each in context.command.params for piece in each.get_usage_pieces(context)]
    options = _options(context)
    lines = [f"`{flags}` {text}" for flags, text in options if (flags, text) not in shared]
    lines.append(" ".join(f"`{flags}`" for flags, text in options if (flags, text) in shared))
    usage = " ".join([context.command_path.removeprefix("respool "), *arguments])
    return f"`{usage}`", context.command.get_short_help_str(limit=200), "<br>".join(filter(None, lines))


def settings_page():
    parts = ["# Settings", NOTICE, "[Configuration](configuration.md) says where settings are written."]
    return "\n\n".join([*parts, *_tables(Settings, "", {})]) + "\n"


def _tables(section, path, seen):
    """A section's table, then those of the sections in it. What has a table already is only referred to."""
    if path:
        yield f"## `{path}`"
    if section in seen:
        yield f"As in `{seen[section]}`."
        return
    seen[section] = path
    if path and section.__doc__:
        yield inspect.cleandoc(section.__doc__)
    fields = {name: field for name, field in section.model_fields.items() if name not in NOT_SET_BY_USERS}
    inner = {name: found for name, field in fields.items() if (found := _section_in(field.annotation))}
    rows = [_setting_row(section, name, field) for name, field in fields.items() if name not in inner]
    yield table(["Setting", "Default", "Meaning"], rows)
    for name, each in inner.items():
        suffix = {dict: ".NAME", list: "[]", tuple: "[]"}.get(get_origin(fields[name].annotation), "")
        yield from _tables(each, f"{path}.{name}{suffix}".lstrip("."), seen)


def _types_in(annotation):
    yield annotation
    for each in get_args(annotation):
        yield from _types_in(each)


def _section_in(annotation):
    classes = [each for each in _types_in(annotation) if get_origin(each) is None and inspect.isclass(each)]
    return next((each for each in classes if issubclass(each, Section)), None)


def _setting_row(section, name, field):
    meaning = field.description or _docstrings(section).get(name)
    assert meaning, f"{section.__name__}.{name} needs a docstring on the line below it"
    literals = [each for each in _types_in(field.annotation) if get_origin(each) is Literal]
    if choices := [f"`{word}`" for each in literals for word in get_args(each)]:
        meaning += f" Values: {', '.join(choices)}."
    return f"`{name}`", _default(field), meaning


def _docstrings(section):
    """Those of the fields. Pydantic could read them too, but would parse the source at every start."""
    return {
        field.target.id: below.value.value
        for owner in reversed(section.__mro__)
        if issubclass(owner, Section)
        for field, below in pairwise(ast.parse(inspect.getsource(owner)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _default(field):
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, (), [], {}):
        return ""
    if isinstance(field.default, int) and field.default and field.default % 2**20 == 0:
        return f"`{field.default}` ({field.default // 2**20:,} MiB)"
    written = json.dumps(field.default, default=float)
    return f"`{written}`" if len(written) <= LONGEST_DEFAULT else f"{len(field.default)} entries"


PAGES = {"commands.md": commands_page, "settings.md": settings_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page())
