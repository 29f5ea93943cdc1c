"""The only way out of an offline sandbox: to the servers of an agent's model.

One on the machine's loopback gets the same port on the sandbox's. The others are reached through an HTTP proxy.
"""

import asyncio
import os
import socket
import sys
from base64 import b64encode
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

from respool import outbound
from respool.processes.sandbox import socket_source
from respool.tasks import BackgroundTasks

REFUSAL = "The sandbox has no network"

_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_MAX_CONNECTIONS = 64
_MAX_REFUSED = 8
_SECONDS = 30

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, text: str) -> Self | None:
        """From a URL, `host:port`, or a host that speaks HTTPS. None if it is none of those."""
        with suppress(ValueError, KeyError):
            url = urlsplit(text if "://" in text else f"https://{text}")
            if url.hostname and url.hostname.isascii() and url.hostname.isprintable():
                return cls(url.hostname, url.port or _PORTS[url.scheme])
        return None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Gateway:
    """Serves one sandbox. `allowed` may have `*` in a host, and `environment` may name the user's own proxy."""

    def __init__(self, allowed: Iterable[str], environment: Mapping[str, str]) -> None:
        self.refused: list[Address] = []
        self._allowed = set(filter(None, map(Address.of, allowed)))
        self._proxies = outbound.proxies_in(environment)
        self._ours, self.theirs = socket.socketpair()
        self._ours.settimeout(_SECONDS)
        self._asking = asyncio.Lock()
        self._room = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._tasks = BackgroundTasks()
        self._listeners: list[socket.socket] = []
        taken = {each.port for each in self._allowed}
        self._port = next(port for port in range(23128, 2**16) if port not in taken)

    def command(self, argv: Sequence[str]) -> list[str]:
        """What to start in the sandbox, with `theirs` open. It runs `argv` once `open` is done."""
        python = os.path.realpath(sys.executable)
        return [
            python,
            "-I",
            "-S",
            os.path.realpath(socket_source.__file__),
            str(self.theirs.fileno()),
            *argv,
        ]

    @property
    def variables(self) -> dict[str, str]:
        named = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{self._port}")
        local = sorted({each.host for each in self._allowed if outbound.is_loopback(each.host)})
        named["no_proxy"] = ",".join(dict.fromkeys(["localhost", "127.0.0.1", "::1", *local]))
        return named | {name.upper(): value for name, value in named.items()} | {"NODE_USE_ENV_PROXY": "1"}

    async def open(self) -> None:
        """Listen in the sandbox, and let its command start. Raises `OSError`."""
        self.theirs.close()
        await self._listen(Address("127.0.0.1", self._port), self._proxy)
        inside = {
            each._replace(host="127.0.0.1") if each.host == "localhost" else each: each
            for each in sorted(self._allowed)
            if outbound.is_loopback(each.host)
        }
        for address, target in inside.items():
            await self._listen(address, partial(self._forward, target))
        self._ours.send(socket_source.START)

    async def socket_inside(self, kind: bytes = socket_source.IPV4) -> socket.socket:
        """A new TCP socket, for which loopback is the sandbox's. Raises `OSError`."""
        async with self._asking:
            return await asyncio.to_thread(self._ask, kind)

    async def close(self) -> None:
        await self._tasks.close()
        for each in (*self._listeners, self._ours, self.theirs):
            each.close()

    def _ask(self, kind: bytes) -> socket.socket:
        self._ours.send(kind)
        _, descriptors, _, _ = socket.recv_fds(self._ours, 1, 1)
        if not descriptors:
            raise ConnectionError("the sandbox has ended")
        made = socket.socket(fileno=descriptors[0])
        made.set_inheritable(False)
        made.setblocking(False)
        return made

    async def _listen(self, address: Address, serve: Callable[[Streams], Awaitable[None]]) -> None:
        listener = await self.socket_inside(socket_source.IPV6 if ":" in address.host else socket_source.IPV4)
        self._listeners.append(listener)
        listener.bind(address)
        listener.listen()
        self._tasks.start(self._accept(listener, serve))

    async def _accept(self, listener: socket.socket, serve: Callable[[Streams], Awaitable[None]]) -> None:
        """Beyond the limit, connections wait in the kernel, where they cost the server no descriptor."""
        while True:
            await self._room.acquire()
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            self._tasks.start(_served(connection, serve)).add_done_callback(lambda _: self._room.release())

    async def _forward(self, target: Address, client: Streams) -> None:
        await _join(client, await asyncio.open_connection(*target))

    async def _proxy(self, client: Streams) -> None:
        """Whatever else a client sends on this connection goes to the server that it named first."""
        reader, writer = client
        async with asyncio.timeout(_SECONDS):
            first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")[:-2]
        method, url, version = first.split(" ")
        target = Address.of(url)
        if target is None or not self._allows(target):
            if target and target not in self.refused:
                self.refused = [*self.refused, target][-_MAX_REFUSED:]
            writer.write(_answer(403, f"{REFUSAL}."))
            return
        try:
            async with asyncio.timeout(_SECONDS):
                server = await self._connect(target, "https" if method == "CONNECT" else "http")
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
            writer.write(_answer(502, f"{target} cannot be reached: {str(error) or 'it took too long'}"))
            return
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            path = urlsplit(url)._replace(scheme="", netloc="").geturl() or "/"
            kept = [each for each in headers if not each.lower().startswith(("proxy-", "connection:"))]
            head = [f"{method} {path} {version}", *kept, "Connection: close", "", ""]
            server[1].write("\r\n".join(head).encode("latin-1"))
        await _join(client, server)

    def _allows(self, target: Address) -> bool:
        return any(each.port == target.port and fnmatchcase(target.host, each.host) for each in self._allowed)

    async def _connect(self, target: Address, scheme: str) -> Streams:
        """The user's proxy is always asked for a tunnel: on a plain connection it would serve any host."""
        named = outbound.proxy_for(f"{scheme}://{target}", self._proxies)
        if named is None:
            return await asyncio.open_connection(*target)
        proxy, address = urlsplit(named), Address.of(named)
        if address is None or proxy.scheme not in ("http", "https"):
            raise ConnectionError("the proxy that the environment names is no HTTP proxy")
        tls = await asyncio.to_thread(outbound.tls_context) if proxy.scheme == "https" else None
        head = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
        if proxy.username:
            login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode())
            head.append(f"Proxy-Authorization: Basic {login.decode()}")
        reader, writer = await asyncio.open_connection(*address, ssl=tls)
        try:
            writer.write("\r\n".join([*head, "", ""]).encode())
            _, status, *_ = (await reader.readuntil(b"\r\n\r\n")).split()
            if int(status) != 200:
                raise ConnectionError(f"your proxy answered {int(status)}")
        except BaseException:
            writer.close()
            raise
        return reader, writer


async def _served(connection: socket.socket, serve: Callable[[Streams], Awaitable[None]]) -> None:
    with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
        client = await asyncio.open_connection(sock=connection)
        with closing(client[1]):
            await serve(client)


async def _join(client: Streams, server: Streams) -> None:
    """Until the server has said all. A client may close its half and still wait for the answer."""
    with closing(server[1]):
        sending = asyncio.create_task(_copy(client[0], server[1]))
        try:
            await _copy(server[0], client[1])
        finally:
            sending.cancel()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while (data := await reader.read(2**16)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof() and not writer.is_closing():
            writer.write_eof()
            return
    writer.close()


def _answer(status: int, text: str) -> bytes:
    body = f"{text}\n".encode()
    reason = REFUSAL if status == 403 else "Bad Gateway"
    return (
        f"HTTP/1.1 {status} {reason}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode()
        + body
    )
