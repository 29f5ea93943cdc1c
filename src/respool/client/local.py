"""The clients that Respool's own commands use on their data folder."""

from __future__ import annotations

import base64
import os
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode, urlsplit

from respool.client.calls import ApiCall, encoded, given
from respool.client.clients import Client

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

# Given a method, a path and the fields of a query or a body, it returns a successful answer or None.
Shortcut = Callable[[str, str, Mapping[str, Any]], bytes | None]


class LocalClient(Client):
    """Sends this process's environment along, for the runs and agents that it asks for.

    `secret` is the one in the data folder's address. With any other, the server refuses the environment.
    """

    def __init__(self, url: str, secret: str, *, retries: int = 3) -> None:
        super().__init__(url, secret, retries=retries)
        self._http.headers.update(_environment_header())


class ReadingClient(Client):
    """A client for calls that may be made twice. Each tries `shortcut`, which is much quicker to load than httpx.

    From the first that gets no answer there, all go to the server that `connect` reaches.
    """

    def __init__(self, url: str, shortcut: Shortcut | None, connect: Callable[[], Client]) -> None:
        self.url = url
        self._shortcut = shortcut
        self._connect = connect

    def fetch(self, path: str, params: Mapping[str, Any]) -> bytes:
        """The body of a GET, as it came."""
        return self._perform(ApiCall("GET", path, bytes, given(**params)))

    def close(self) -> None:
        """What `connect` opened is its owner's to close."""

    @cached_property
    def _server(self) -> Client:
        self._shortcut = None
        return self._connect()

    @property
    def _http(self) -> httpx2.Client:  # type: ignore[override]
        return self._server._http

    def _perform(self, call: ApiCall[T]) -> T:
        query = {name: _as_in_url(value) for name, value in call.query.items()}
        content = self._shortcut and self._shortcut(call.method, call.path, call.body or query)
        if content:
            with suppress(ValueError):
                return call.parse(content)
        return self._server._perform(call)


def ask_directly(url: str, secret: str, method: str, path: str, fields: Mapping[str, Any]) -> bytes | None:
    """A `Shortcut` to a server on this machine, through the standard library."""
    from http.client import HTTPConnection, HTTPException

    headers = {
        "Authorization": f"Bearer {secret}",
        "Content-Type": "application/json",
        **_environment_header(),
    }
    with suppress(OSError, HTTPException), closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        if method == "GET":
            connection.request(method, f"{path}?{urlencode(fields, doseq=True)}", headers=headers)
        else:
            connection.request(method, path, encoded(fields), headers)
        reply = connection.getresponse()
        return reply.read() if reply.status == 200 else None
    return None


def _environment_header() -> dict[str, str]:
    pairs = b"\0".join(name + b"=" + value for name, value in os.environb.items())
    return {"Respool-Environment": base64.b64encode(pairs).decode()}


def _as_in_url(value: object) -> str | list[str]:
    if isinstance(value, list):
        return [str(each) for each in value]
    return str(value).lower() if isinstance(value, bool) else str(value)
