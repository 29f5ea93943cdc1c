"""Immutable dataclasses for what is built often: several times in a turn, or for each message of a history."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

__all__ = ["immutable", "replace"]

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    """A dataclass that is frozen for mypy alone. `frozen=True` would make it several times as dear to build."""
    return dataclass(slots=True, unsafe_hash=True)(cls)


@cache
def _layout(cls: type) -> tuple[Callable[[object], tuple[Any, ...]], dict[str, int]]:
    """What reads all of a dataclass's fields, and the place of each."""
    names = [each.name for each in fields(cls)]
    return attrgetter(*names), {name: place for place, name in enumerate(names)}


if TYPE_CHECKING:  # mypy checks the changes only for this one
    from dataclasses import replace
else:

    def replace(value, /, **changes):
        """`dataclasses.replace` at a third of its cost, for a class of two or more positional fields."""
        read, places = _layout(type(value))
        values = [*read(value)]
        for name, new in changes.items():
            values[places[name]] = new
        return type(value)(*values)
