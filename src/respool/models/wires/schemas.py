"""Adapts tools' schemas to a provider that would refuse the whole request for one of them."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import orjson

from respool.models.dialects import Dialect
from respool.models.request import Setup, ToolSpec
from respool.safe_json import JsonObject, as_count, as_object, as_objects, as_text

_UNIONS = ("anyOf", "oneOf")
_COMBINATORS = (*_UNIONS, "allOf")
_DEFINITIONS = ("$defs", "definitions")

# Claude compiles a request's strict schemas into one grammar. These are its limits, and what it cannot express.
_MAX_STRICT_TOOLS = 20
_MAX_OPTIONAL_PARAMETERS = 24
_MAX_UNION_PARAMETERS = 16
_NOT_IN_A_GRAMMAR = {
    *("oneOf", "not", "minLength", "maxLength", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


def adapted_tools(setup: Setup, dialect: Dialect) -> dict[str, ToolSpec]:
    """The tools that cannot be sent as they are, by name, each in the form in which it can."""
    adapted = {}
    if not dialect.takes_root_combinators:
        for tool in setup.tools:
            if tool.parameters and tool.parameters.keys() & _COMBINATORS:
                adapted[tool.name] = replace(tool, parameters=_flattened(tool.parameters), strict=None)
    strict = [tool for tool in setup.tools if tool.strict and tool.name not in adapted]
    if dialect.takes_strict_tools:
        strict = list(_beyond_the_grammar(strict, setup)) if dialect.limits_strict_tools else []
    return adapted | {tool.name: replace(tool, strict=None) for tool in strict}


def as_adapted(written: JsonObject, adapted: dict[str, ToolSpec], schema_field: str) -> JsonObject:
    """A tool as its client wrote it, with the changes that `adapted` has for it."""
    tool = adapted.get(as_text(written.get("name")))
    if tool is None:
        return written
    schema = {schema_field: tool.parameters} if tool.parameters else {}
    return {name: value for name, value in written.items() if name != "strict"} | schema


def _flattened(root: JsonObject) -> JsonObject:
    """One object with the properties of every branch. Its description tells the model how they go together."""
    forms: dict[str, dict[bytes, Any]] = {}
    required: list[str] = []
    for schema, always_holds in _branches(root):
        for name, form in as_object(schema.get("properties")).items():
            forms.setdefault(name, {})[orjson.dumps(form)] = form
        if always_holds:
            required += _required(schema) + _required_by_every_alternative(schema, root)
    properties = {name: _any_of(list(each.values())) for name, each in forms.items()}
    rule = orjson.dumps({name: root[name] for name in _COMBINATORS if name in root}).decode()
    return {name: value for name, value in root.items() if name not in _COMBINATORS} | {
        "type": "object",
        "properties": properties | as_object(root.get("properties")),
        "required": list(dict.fromkeys(required)),
        "description": f"{as_text(root.get('description'))}\nThe input must also match: {rule}".lstrip(),
    }


def _branches(root: JsonObject) -> Iterator[tuple[JsonObject, bool]]:
    """Each schema that describes the root object, once, and whether every input must match it."""
    waiting, seen = deque([(root, True)]), set()
    while waiting:
        schema, always_holds = waiting.popleft()
        if id(schema) in seen:
            continue
        seen.add(id(schema))
        yield schema, always_holds
        if referred := _referred(schema, root):
            waiting.append((referred, always_holds))
        for name in _COMBINATORS:
            waiting += [(each, always_holds and name == "allOf") for each in as_objects(schema.get(name))]


def _referred(schema: JsonObject, root: JsonObject) -> JsonObject:
    section, _, name = as_text(schema.get("$ref")).removeprefix("#/").partition("/")
    return as_object(as_object(root.get(section)).get(name))


def _required(schema: JsonObject) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _required_by_every_alternative(schema: JsonObject, root: JsonObject) -> list[str]:
    alternatives = [
        _referred(each, root) or each for name in _UNIONS for each in as_objects(schema.get(name))
    ]
    distinct = {id(each): each for each in alternatives}.values()
    return sorted(set.intersection(*(set(_required(each)) for each in distinct))) if distinct else []


def _any_of(forms: list[Any]) -> Any:
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def _beyond_the_grammar(strict: list[ToolSpec], setup: Setup) -> Iterator[ToolSpec]:
    """The strict tools for which there is no room. The answer's format comes first, and then each in its turn."""
    answer = setup.options.format
    optional, unions = _size(answer.schema if strict and answer else None)
    count = 0
    for tool in strict:
        more_optional, more_unions = _size(tool.parameters)
        has_room = (
            count < _MAX_STRICT_TOOLS
            and optional + more_optional <= _MAX_OPTIONAL_PARAMETERS
            and unions + more_unions <= _MAX_UNION_PARAMETERS
        )
        if has_room and tool.parameters and all(map(_fits_a_grammar, _subschemas(tool.parameters))):
            count, optional, unions = count + 1, optional + more_optional, unions + more_unions
        else:
            yield tool


def _size(root: JsonObject | None) -> tuple[int, int]:
    """How many parameters are optional, and how many have a union of types."""
    optional = unions = 0
    for schema in _subschemas(root or {}):
        optional += len(as_object(schema.get("properties")).keys() - _required(schema))
        unions += "anyOf" in schema or isinstance(schema.get("type"), list)
    return optional, unions


def _fits_a_grammar(schema: JsonObject) -> bool:
    return not (schema.keys() & _NOT_IN_A_GRAMMAR or as_count(schema.get("minItems")) > 1)


def _subschemas(schema: JsonObject) -> Iterator[JsonObject]:
    yield schema
    named = [each for name in ("properties", *_DEFINITIONS) for each in as_object(schema.get(name)).values()]
    combined = [each for name in _COMBINATORS for each in as_objects(schema.get(name))]
    for child in as_objects([*named, *combined, schema.get("items")]):
        yield from _subschemas(child)
