"""A call as data, and the descriptor that makes one definition of it serve both clients."""

import functools
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from pathlib import PurePath
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload
from urllib.parse import quote

import httpx2
from pydantic import TypeAdapter

from respool.client.errors import ApiError
from respool.client.results import Page

P = ParamSpec("P")
T = TypeVar("T")

_adapter = functools.cache(TypeAdapter)


@dataclass(frozen=True, slots=True)
class Call(Generic[T]):
    """A request to a route, and the type of its result. `turn_page` gives the query for the next page."""

    method: str
    path: str
    result: type[T]
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Mapping[str, Any] | None = None
    idempotency_key: str | None = None
    turn_page: Callable[[T], Mapping[str, Any]] | None = None

    def read(self, reply: httpx2.Response) -> T:
        try:
            body = reply.content if self.result is bytes else reply.json()
            result: T = _adapter(self.result).validate_python(body)  # type: ignore[arg-type]
        except ValueError as error:
            raise ApiError.unexpected(reply) from error
        if isinstance(result, Page) and result.has_more and self.turn_page:
            result._next = replace(self, query={**self.query, **self.turn_page(result)})
        return result


def api(*steps: object) -> str:
    """A path under `/api`. An id stays one step of it, whatever it holds."""
    return "/api/" + "/".join(quote(str(step), safe="").replace(".", "%2E") for step in steps)


def given(**fields: object) -> dict[str, Any]:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def after_last(page: Page[Any]) -> dict[str, str]:
    return {"after": page.data[-1].id}


def before_first(page: Page[Any]) -> dict[str, str]:
    return {"before": page.data[0].id}


def plain(value: object) -> str:
    """The text of a value that JSON has no type for."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, PurePath | Decimal):
        return str(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


class _Blocking(Protocol):
    def _perform(self, call: Call[T]) -> T: ...


class _Awaiting(Protocol):
    async def _perform(self, call: Call[T]) -> T: ...


class route(Generic[P, T]):
    """Turns a method that describes a call into one that makes it: at once, or when it is awaited."""

    def __init__(self, describe: Callable[Concatenate[Any, P], Call[T]]) -> None:
        self._describe = describe
        self.__doc__ = describe.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: _Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: _Blocking, owner: type) -> Callable[P, T]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self
        describe = self._describe.__get__(client)

        @functools.wraps(describe)
        def perform(*arguments: Any, **options: Any) -> Any:
            return client._perform(describe(*arguments, **options))

        return perform
