"""A run's settings, to and from their stored form."""

from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from respool.history.immutable import immutable
from respool.history.parts import Alias
from respool.history.sessions import Session
from respool.models.request import Options, Setup, ToolSpec
from respool.safe_json import JsonObject
from respool.store.db.database import Database
from respool.store.tables import sessions
from respool.store.tables.runs import EncodedSettings


@immutable
class ResponseDetails:
    """What is kept with a Response though no model sees it. The names of the fields are their stored form."""

    previous_response_id: str | None = None
    conversation: str | None = None
    # Whether it goes on without its client, and can be cancelled and streamed again.
    background: bool = False
    # Whether its client is given what a compaction made of the context.
    context_management: bool = False
    # Whether its client is given the provider's signatures, sealed.
    seals: bool = False
    # These, like the first two, are only repeated back.
    tool_choice: JsonObject | None = None
    model: str | None = None
    metadata: JsonObject | None = None
    truncation: str | None = None
    safety_identifier: str | None = None
    summary: str | None = None
    # How many of the run's messages are its input, and the calls that this input approved.
    inputs: int = 1
    approved: tuple[str, ...] = ()
    # How many more messages its client sent before those, which were stored already.
    resent: int = 0
    # What was asked, only of a response that ended before a model had its input, which is then not kept.
    question: str | None = None


@immutable
class _Rest:
    """The stored form of all but instructions and tools."""

    options: Options = Options()
    notes: ResponseDetails = ResponseDetails()
    opening: str | None = None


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


def encode_settings(setup: Setup, details: ResponseDetails | None = None) -> EncodedSettings:
    rest = _Rest(setup.options, details or ResponseDetails(), setup.opening)
    return EncodedSettings(
        instructions=None if setup.instructions is None else setup.instructions.encode(),
        tools=_encoded_tools(setup),
        options=_REST.dump_json(rest, exclude_defaults=True),
    )


def decode_settings(stored: EncodedSettings) -> tuple[Setup, ResponseDetails]:
    rest = _REST.validate_json(stored.options)
    instructions = None if stored.instructions is None else stored.instructions.decode()
    if stored.tools and stored.tools.startswith(b"{"):
        given = _DECLARED.validate_json(stored.tools)
        setup = Setup(instructions, given.tools, rest.options, given.hosted, given.aliases, given.declared)
    else:
        setup = Setup(instructions, _TOOLS.validate_json(stored.tools or b"[]"), rest.options)
    return replace(setup, opening=rest.opening), rest.notes


def _encoded_tools(setup: Setup) -> bytes | None:
    if setup.declared is not None:
        return _DECLARED.dump_json(_Declared(setup.tools, setup.hosted, setup.aliases, setup.declared))
    return _TOOLS.dump_json(setup.tools) if setup.tools else None


async def instructions_of(db: Database, session: Session) -> str | None:
    """A session's own. Most have none, and cost no read."""
    if session.instructions_blob_id is None:
        return None
    return await db.read(lambda tx: sessions.instructions_of(tx, session))
