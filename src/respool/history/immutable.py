"""Immutable dataclasses for what is built often: several times in a turn, or for each message of a history."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    """A dataclass that is frozen for mypy alone. `frozen=True` would make it several times as dear to build."""
    return dataclass(slots=True, unsafe_hash=True)(cls)
