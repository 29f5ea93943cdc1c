"""Names what a request asks for and its provider does not get."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import orjson

from respool.history.entries import AssistantMessage, Message, UserMessage
from respool.history.parts import File, Text
from respool.history.runs import Notice
from respool.models.dialects import Dialect
from respool.models.providers import Route
from respool.models.request import Options, Request, Setup, Verbatim
from respool.models.wires import WIRES
from respool.models.wires.anthropic import verbatim as anthropic_verbatim
from respool.models.wires.base import plea_for_a_call
from respool.models.wires.chat import verbatim as chat_verbatim
from respool.models.wires.schemas import adapted_tools
from respool.models.wires.turns import WireTarget
from respool.safe_json import JsonObject, as_object
from respool.text import listed

# The options that some route leaves out, each with the value that asks for nothing.
_DEFAULTS: dict[str, object] = {
    "temperature": 1,
    "top_p": 1,
    "top_k": 0,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "seed": None,
    "stop": (),
    "effort": None,
    "verbosity": "medium",
    "cache_key": "",
    "service_tier": "auto",
    "safety_identifier": "",
    "provider": {},
}
# What clients know them as, where that differs.
_FIELDS = {"effort": "reasoning.effort", "verbosity": "text.verbosity", "cache_key": "prompt_cache_key"}
_SAMPLING = ("temperature", "top_p", "top_k")
_MAX_NAMES = 5


def unsent(setup: Setup, messages: Sequence[Message], route: Route, dialect: Dialect) -> list[Notice]:
    """Warnings of the options, files and other fields that `route` does not get as they were given."""
    if verbatim := setup.verbatim_on(route.provider.wire):
        return [*_changed_thinking(verbatim, route, dialect), *_changed_tools(setup, route, dialect)]
    return [
        *_unsent_options(setup.options, route, dialect),
        *_changed_tools(setup, route, dialect),
        *_unsent_files(messages, route, dialect),
        *_untranslated(setup, route),
    ]


def dropped_code(field: str) -> str:
    return f"field_dropped:{field}"


def _unsent_options(options: Options, route: Route, dialect: Dialect) -> Iterator[Notice]:
    asked = [name for name, default in _DEFAULTS.items() if getattr(options, name) not in (None, default)]
    if not asked:
        return
    sent = _as_sent(options, route, dialect)
    for name in asked:
        field, value = _FIELDS.get(name, name), sent.get(name)
        if value is None:
            why = _reason(name, sent, route)
            yield Notice(dropped_code(field), f"`{field}` was not sent: {route.name} {why}.")
        elif name in ("temperature", "stop") and value != getattr(options, name):
            message = f"`{field}` was sent as {orjson.dumps(value).decode()}: {route.name} takes no more."
            yield Notice(f"field_changed:{field}", message)
        elif name == "effort" and (options.effort == "none") != (value == "none"):
            why = "cannot think when it must call a tool" if value == "none" else "cannot stop thinking"
            yield Notice(f"field_changed:{field}", f"`{field}` was sent as {value}: {route.name} {why}.")


def _changed_thinking(verbatim: Verbatim, route: Route, dialect: Dialect) -> Iterator[Notice]:
    wire = anthropic_verbatim if verbatim.wire == "anthropic" else chat_verbatim
    if changes := wire.thinking_changes(verbatim.body, dialect):
        message = f"{route.name} cannot stop thinking, so it was sent {orjson.dumps(changes).decode()}."
        yield Notice(f"field_changed:{next(iter(changes))}", message)


def _changed_tools(setup: Setup, route: Route, dialect: Dialect) -> Iterator[Notice]:
    if plea_for_a_call(setup, dialect):
        message = (
            f"{route.name} cannot be made to call a tool, so it was only asked to, in the system prompt."
        )
        yield Notice("field_changed:tool_choice", message)
    adapted = adapted_tools(setup, dialect)
    changed = [tool for tool in setup.tools if tool.name in adapted]
    if flattened := [tool.name for tool in changed if tool.parameters != adapted[tool.name].parameters]:
        message = (
            f"The schemas of {listed(flattened, _MAX_NAMES)} were merged into one object each: "
            f"{route.name} takes no `anyOf`, `oneOf` or `allOf` at the root."
        )
        yield Notice("field_changed:tools", message)
    if loosened := [tool.name for tool in changed if tool.strict]:
        message = (
            f"`strict` was not sent for {listed(loosened, _MAX_NAMES)}: "
            f"{route.name} cannot enforce so many schemas, or such ones."
        )
        yield Notice(dropped_code("tools.strict"), message)


def _as_sent(options: Options, route: Route, dialect: Dialect) -> JsonObject:
    """What the wire writes, under the names of the options. Asking the wire keeps its rules in one place."""
    request = Request(Setup(options=replace(options, format=None)), (UserMessage((Text("?"),)),))
    target = WireTarget(route.id, route.model, dialect)
    body: JsonObject = orjson.loads(WIRES[route.provider.wire].encode(request, target))
    thinking = as_object(body.get("thinking")).get("type")
    holder = as_object(body.get("reasoning") or body.get("output_config"))
    effort = (
        body.get("reasoning_effort")
        or holder.get("effort")
        or ("none" if thinking == "disabled" else thinking)
    )
    return body | {
        "stop": tuple(body.get("stop") or body.get("stop_sequences") or ()) or None,
        # A model that thinks only on a budget is asked for no thinking by silence.
        "effort": effort or ("none" if options.effort == "none" else None),
        "verbosity": body.get("verbosity") or as_object(body.get("text")).get("verbosity"),
        "cache_key": body.get("prompt_cache_key"),
        "safety_identifier": body.get("safety_identifier") or body.get("metadata"),
    }


def _thinks(sent: JsonObject) -> bool:
    return as_object(sent.get("thinking")).get("type") not in (None, "disabled")


def _reason(name: str, sent: JsonObject, route: Route) -> str:
    if name in _SAMPLING and _thinks(sent):
        return "does not take it while it thinks"
    if name == "top_p" and "temperature" in sent:
        return "does not take it beside `temperature`"
    if name == "effort":
        return "cannot think with so few output tokens, or when it must call a tool"
    return f"does not take it on the {route.provider.wire} wire"


def _unsent_files(messages: Sequence[Message], route: Route, dialect: Dialect) -> Iterator[Notice]:
    parts = (part for each in messages if not isinstance(each, AssistantMessage) for part in each.parts)
    files = [part for part in parts if isinstance(part, File)]
    if route.provider.wire == "anthropic":
        lost = [file for file in files if file.blob and file.media_type != "application/pdf"]
        why = "takes no files but PDF and text"
    else:
        takes_urls = route.provider.wire == "responses" or dialect.takes_file_urls
        lost = [file for file in files if not (file.blob or takes_urls)]
        why = "takes no `file_url`, so send the bytes as `file_data`"
    if lost:
        names = listed([file.name for file in lost], _MAX_NAMES)
        yield Notice("file_dropped", f"The model got only a note in place of {names}: {route.name} {why}.")


def _untranslated(setup: Setup, route: Route) -> Iterator[Notice]:
    if setup.verbatim and setup.verbatim.untranslated:
        wire, fields = route.provider.wire, ", ".join(setup.verbatim.untranslated)
        why = "refused the request" if setup.verbatim.was_refused else f"is reached by the {wire} wire"
        message = f"{route.name} {why}, so it did not get these as they were sent: {fields}."
        yield Notice("field_not_translated", message)
