"""Ids as a route's parameters, with all else that a route needs of `views.ids`."""

from typing import Annotated

from fastapi import Path, Query
from pydantic import AfterValidator

from respool.views.ids import (
    Listing,
    UserFilter,
    checkpoint_number,
    checkpoint_ref,
    run_ref,
    run_uid,
    session_ref,
    session_uid,
)

__all__ = [
    "Listing",
    "RunId",
    "SessionId",
    "UserQuery",
    "checkpoint_number",
    "checkpoint_ref",
    "run_ref",
    "run_uid",
    "session_ref",
    "session_uid",
]

RunId = Annotated[str, Path(), AfterValidator(run_uid)]
SessionId = Annotated[str, Path(), AfterValidator(session_uid)]
UserQuery = Annotated[UserFilter, Query()]
