"""Dry runs that the user confirms, and what happens when they go stale while the user reads them."""

from collections.abc import Callable
from typing import TypeVar

from respool.cli.output import say
from respool.client import ApiError

T = TypeVar("T")


def until_current(show_ask_and_do: Callable[[], T], *, is_asking: bool = True) -> T:
    """Begin again whenever the preview has gone stale. If nobody is there to look at a new one, fail."""
    while True:
        try:
            return show_ask_and_do()
        except ApiError as error:
            if error.code != "plan_changed" or not is_asking:
                raise
            say(f"{error.message} This is how it stands now:", "yellow")
