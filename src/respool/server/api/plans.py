"""The `plan` of the routes that have a dry run, and the refusal of a stale one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import BaseModel, Field

from respool.sessions.core.plans import PlanChanged

GivenPlan = Annotated[
    str | None,
    Field(
        max_length=200,
        description="From a dry run. If anything else would be done now, the answer is a 409 `plan_changed`.",
    ),
]


@contextmanager
def showing_new_preview(render: Callable[[Any], BaseModel]) -> Iterator[None]:
    """Give a `plan_changed` the fields of the new dry run."""
    try:
        yield
    except PlanChanged as error:
        error.details = {"plan": None} if error.preview is None else render(error.preview).model_dump()
        raise
