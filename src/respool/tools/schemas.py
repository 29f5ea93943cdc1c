"""Checks arguments against a JSON schema, which may come from someone else's server."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jsonschema import (
    Draft4Validator,
    Draft7Validator,
    Draft202012Validator,
    SchemaError,
    ValidationError,
    validators,
)
from referencing import Registry
from referencing.exceptions import Unresolvable

from respool.cpu_limit import within
from respool.safe_json import JsonObject
from respool.text import abridge
from respool.tools.base import ToolError

_FAULTS_SHOWN = 5
# A schema's pattern can take exponential time on a model's text.
_MAX_SECONDS = 0.5


def _pattern(validator: Any, pattern: str, instance: Any, schema: JsonObject) -> Iterator[ValidationError]:
    """A pattern that only JavaScript can read, such as `\\p{L}`, is left to the tool."""
    with suppress(re.error):
        if isinstance(instance, str) and not re.search(pattern, instance):
            yield ValidationError(f"it does not match {pattern!r}")


# Many schemas name no draft, or the wrong one. The first that can read a schema is used.
_DRAFTS = [
    validators.extend(draft, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    for draft in (Draft202012Validator, Draft7Validator, Draft4Validator)
]


def faults(schema: JsonObject, arguments: JsonObject) -> list[str]:
    """What is wrong with `arguments`. The empty registry means that no `$ref` is ever fetched."""
    try:
        errors = _draft_of(schema)(schema, registry=Registry()).iter_errors(arguments)
        found = within(_MAX_SECONDS, lambda: [*map(_explain, itertools.islice(errors, _FAULTS_SHOWN))])
        return ["they take too long to check against its schema"] if found is None else found
    except Unresolvable as error:
        raise _unusable(f"refers to `{abridge(error.ref, 200)}`, which is not part of it") from None
    except (RecursionError, re.error):
        raise _unusable("is circular, or holds a pattern that cannot be read") from None


def _draft_of(schema: JsonObject) -> Any:
    for draft in _DRAFTS:
        with suppress(SchemaError):
            draft.check_schema(schema, format_checker=None)
            return draft
    raise _unusable("is not valid JSON Schema")


def _unusable(reason: str) -> ToolError:
    return ToolError(f"This tool cannot be used: its schema {reason}.")


def _explain(error: ValidationError) -> str:
    place = ".".join(map(str, error.absolute_path))
    return abridge(f"`{place}`: {error.message}" if place else error.message, 300)
