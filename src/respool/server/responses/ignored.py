"""The fields of a request that are accepted and have no effect, and the warning that names them."""

from collections.abc import Iterator
from typing import Any

from pydantic import ConfigDict, ValidationError, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from respool.history.runs import Notice
from respool.server.http.bodies import StrictModel
from respool.text import listed

_MAX_NAMED = 20
# Whatever these say, the answer is the same.
_WITHOUT_EFFECT = ("stream_options", "client_metadata")
# What happens anyway.
_DEFAULTS = {"top_logprobs": 0, "logprobs": False, "n": 1, "prompt_cache_retention": "in_memory"}


class Extensible(StrictModel):
    """A part of a request that may hold unknown fields. A field that is null counts as left out."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {name: value for name, value in values.items() if value is not None}


def _or_none(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


# For a field that took any value while it was unknown. One that cannot be used is still no error.
OrIgnored = WrapValidator(_or_none)


def ignored_fields(part: Extensible, path: str = "") -> Iterator[str]:
    """The unknown fields that ask for something, and the known ones whose value cannot be used."""
    unknown = part.model_extra or {}
    for name, value in unknown.items():
        if name not in _WITHOUT_EFFECT and value not in ("", [], {}, _DEFAULTS.get(name)):
            yield path + name
    for name in sorted(part.model_fields_set - unknown.keys()):
        value = getattr(part, name)
        if value is None:
            yield f"{path}{name} (its value is not valid)"
        elif isinstance(value, Extensible):
            yield from ignored_fields(value, f"{path}{name}.")


def ignored_warning(fields: list[str]) -> Notice:
    named = listed(fields, _MAX_NAMED)
    return Notice("field_ignored", f"These are not supported, and were ignored: {named}.")
