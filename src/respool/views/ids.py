"""Ids as callers see them. A prefix says what kind of thing each names."""

import re
from typing import Annotated, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, Field

from respool.errors import NotFound
from respool.text import clean

T = TypeVar("T")


def session_ref(uid: str) -> str:
    return f"ses_{uid}"


def run_ref(uid: str) -> str:
    return f"run_{uid}"


def checkpoint_ref(checkpoint_id: int) -> str:
    return f"chk_{checkpoint_id}"


def checkpoint_number(ref: str, param: str = "checkpoint_id") -> int:
    if digits := re.fullmatch(r"(?:chk_)?([0-9]{1,18})", ref):
        return int(digits[1])
    raise NotFound("There is no checkpoint with this id.", param=param, code="checkpoint_not_found")


def session_uid(ref: str) -> str:
    """A conversation is a session, so its id names that session too."""
    return ref.removeprefix("ses_").removeprefix("conv_")


def run_uid(ref: str) -> str:
    """A Response is a view of a run, so its id names that run too."""
    return ref.removeprefix("run_").removeprefix("resp_")


# An empty name is refused: a caller that has lost its user's name must not be shown everyone's.
UserFilter = Annotated[
    str | None,
    Field(min_length=1, description="Only this end user's."),
    AfterValidator(lambda name: name and clean(name)),
]


class Listing(BaseModel, Generic[T]):
    """One page of a list."""

    data: list[T]
    has_more: bool = False
