"""A run's settings, to and from their stored form."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter

from respool.models.request import Options, Setup, ToolSpec
from respool.safe_json import JsonObject
from respool.store.runs import Brief


@dataclass(frozen=True, slots=True)
class _Rest:
    options: Options = Options()
    notes: JsonObject = field(default_factory=dict)


_TOOLS = TypeAdapter(tuple[ToolSpec, ...])
_REST = TypeAdapter(_Rest)


def to_brief(setup: Setup, notes: JsonObject) -> Brief:
    """`notes` are the caller's own: they are handed back with the run, and mean nothing here."""
    return Brief(
        instructions=None if setup.instructions is None else setup.instructions.encode(),
        tools=_TOOLS.dump_json(setup.tools) if setup.tools else None,
        options=_REST.dump_json(_Rest(setup.options, notes), exclude_defaults=True),
    )


def from_brief(brief: Brief) -> tuple[Setup, JsonObject]:
    rest = _REST.validate_json(brief.options)
    instructions = None if brief.instructions is None else brief.instructions.decode()
    return Setup(instructions, _TOOLS.validate_json(brief.tools or b"[]"), rest.options), rest.notes
