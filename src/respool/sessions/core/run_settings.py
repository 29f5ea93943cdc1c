"""A run's settings, to and from their stored form."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter

from respool.history.parts import Alias
from respool.models.request import Options, Setup, ToolSpec
from respool.safe_json import JsonObject
from respool.store.tables.runs import EncodedSettings


@dataclass(frozen=True, slots=True)
class _Rest:
    options: Options = Options()
    notes: JsonObject = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Declared:
    """The stored form of tools that are not all plain functions."""

    tools: tuple[ToolSpec, ...]
    hosted: tuple[JsonObject, ...]
    aliases: dict[str, Alias]
    declared: tuple[JsonObject, ...]


_DECLARED = TypeAdapter(_Declared)
_TOOLS = TypeAdapter(tuple[ToolSpec, ...])
_REST = TypeAdapter(_Rest)


def encode_settings(setup: Setup, notes: JsonObject) -> EncodedSettings:
    """`notes` are the caller's own: they are handed back with the run, and mean nothing here."""
    return EncodedSettings(
        instructions=None if setup.instructions is None else setup.instructions.encode(),
        tools=_encoded_tools(setup),
        options=_REST.dump_json(_Rest(setup.options, notes), exclude_defaults=True),
    )


def decode_settings(brief: EncodedSettings) -> tuple[Setup, JsonObject]:
    rest = _REST.validate_json(brief.options)
    instructions = None if brief.instructions is None else brief.instructions.decode()
    if brief.tools and brief.tools.startswith(b"{"):
        given = _DECLARED.validate_json(brief.tools)
        return Setup(
            instructions, given.tools, rest.options, given.hosted, given.aliases, given.declared
        ), rest.notes
    return Setup(instructions, _TOOLS.validate_json(brief.tools or b"[]"), rest.options), rest.notes


def _encoded_tools(setup: Setup) -> bytes | None:
    if setup.declared is not None:
        return _DECLARED.dump_json(_Declared(setup.tools, setup.hosted, setup.aliases, setup.declared))
    return _TOOLS.dump_json(setup.tools) if setup.tools else None
