"""Dry runs that the user confirms, and what happens when they go stale while the user reads them."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from respool.cli.output import say
from respool.client import ApiError
from respool.client.results import Rewind

T = TypeVar("T")
ResultT = TypeVar("ResultT", bound=Rewind)


class Preview(Generic[ResultT]):
    """The dry run of a rewind or a merge. `call` makes either the dry run or the real thing."""

    def __init__(self, call: Callable[..., ResultT], **options: Any) -> None:
        self._call, self.options = call, options
        self.result = call(**options, dry_run=True)

    def with_options(self, **changes: Any) -> Self:
        """The dry run with other options, of the same state as this one."""
        if changes.items() <= self.options.items():
            return self
        other = type(self)(self._call, **self.options | changes)
        if self._call(**self.options, dry_run=True).plan != self.result.plan:
            raise ApiError(
                "Something has changed since the preview, so nothing was done.", 409, "plan_changed"
            )
        return other

    def carry_out(self) -> ResultT:
        return self._call(**self.options, plan=self.result.plan)


def until_current(show_ask_and_do: Callable[[], T], *, is_asking: bool = True) -> T:
    """Begin again whenever the preview has gone stale. If nobody is there to look at a new one, fail."""
    while True:
        try:
            return show_ask_and_do()
        except ApiError as error:
            if error.code != "plan_changed" or not is_asking:
                raise
            say(f"{error.message} This is how it stands now:", "yellow")
