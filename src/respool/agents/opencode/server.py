"""An `opencode serve` of our own: on loopback, with a password that only we know."""

import asyncio
import re
import secrets
import socket
from base64 import b64encode
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
import orjson

from respool import safe_json
from respool.agents.external.channel import Channel
from respool.agents.external.confinement import Confinement
from respool.agents.external.driver import AgentError, Launch
from respool.agents.external.program import Program
from respool.agents.opencode import sandbox
from respool.models.errors import ModelError
from respool.models.sse import FrameReader
from respool.processes.sandbox.gateway import Gateway
from respool.safe_json import JsonObject
from respool.text import clean

TITLE = "OpenCode"

_GATE = Path(__file__).with_name("gate.js")
_ADDRESS = re.compile(rb"listening on (http://127\.0\.0\.1:\d+)")
_GATE_SECONDS = 10


class OpenCodeNotFound(AgentError):
    """OpenCode answered 404."""


class OpenCodeServer:
    """The server's process and an HTTP client for it. `channel` has its events, and those of our plugin."""

    channel: Channel

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._program: Program | None = None
        self._http: aiohttp.ClientSession | None = None
        self._listener: asyncio.Task[None] | None = None
        self._gateway: Gateway | None = None
        self._sockets: list[socket.socket] = []

    @property
    def confinement(self) -> Confinement | None:
        return self._program.confinement if self._program else None

    @property
    def is_alive(self) -> bool:
        return self._listener is not None and not self._listener.done() and self.channel.is_alive

    async def start(self, session: str | None) -> None:
        """In a sandbox, `session` is the only conversation that it knows."""
        password = secrets.token_urlsafe()
        variables = {
            "OPENCODE_SERVER_USERNAME": "opencode",
            "OPENCODE_SERVER_PASSWORD": password,
            "OPENCODE_CONFIG_CONTENT": _config(self._launch.environment.get("OPENCODE_CONFIG_CONTENT")),
        }
        arguments = ("serve", "--hostname", "127.0.0.1", "--port", "0")
        needs = partial(sandbox.needs, self._launch, session)
        self._program = await Program.start(TITLE, self._launch, *arguments, needs=needs, variables=variables)
        self._gateway = self.confinement.gateway if self.confinement else None
        while not (address := _ADDRESS.search(await self._program.line())):
            pass
        self.channel = Channel(self._program, lambda _: False)
        self._http = aiohttp.ClientSession(
            address[1].decode(),
            headers={"Authorization": f"Basic {b64encode(f'opencode:{password}'.encode()).decode()}"},
            timeout=aiohttp.ClientTimeout(),
            connector=aiohttp.TCPConnector(
                force_close=True, socket_factory=(lambda _: self._sockets.pop()) if self._gateway else None
            ),
        )

    async def listen(self) -> None:
        """Returns once no event can be missed, and the plugin holds the calls."""
        self._listener = asyncio.create_task(self._relay(await self._send("GET", "/event")))
        awaited = {"server.connected", "gate.ready"}
        try:
            async with asyncio.timeout(_GATE_SECONDS):
                while awaited:
                    awaited.discard((await self.channel.event()).get("type", ""))
        except TimeoutError:
            message = "OpenCode did not load the plugin that holds its calls for approval."
            raise AgentError(f"{message} Unset OPENCODE_PURE.") from None

    async def get(self, path: str) -> Any:
        return await self.request("GET", path)

    async def post(self, path: str, body: JsonObject | None = None) -> Any:
        return await self.request("POST", path, body or {})

    async def request(self, method: str, path: str, body: JsonObject | None = None) -> Any:
        return await self._read(await self._send(method, path, body))

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
        try:
            if self._program:
                await self._program.end()
        finally:
            if self._http:
                await self._http.close()
            for unused in self._sockets:
                unused.close()

    async def _send(self, method: str, path: str, body: JsonObject | None = None) -> aiohttp.ClientResponse:
        if self._http is None or self._http.closed:
            raise AgentError("OpenCode is not running.", code="agent_exited")
        data = None
        if body is not None:
            data = aiohttp.BytesPayload(orjson.dumps(body), content_type="application/json")
        try:
            if self._gateway:  # its port is on the sandbox's own loopback
                self._sockets.append(await self._gateway.socket_inside())
            reply = await self._http.request(method, path, data=data, allow_redirects=False)
        except (aiohttp.ClientError, OSError) as error:
            raise await self._broken(error) from None
        if reply.status >= 300:
            refusal = OpenCodeNotFound if reply.status == 404 else AgentError
            raise refusal(f"OpenCode answered {reply.status}: {reason_of(await self._read(reply))}")
        return reply

    async def _read(self, reply: aiohttp.ClientResponse) -> Any:
        try:
            async with reply:
                return await asyncio.to_thread(safe_json.loads, await reply.read() or b"null")
        except aiohttp.ClientError as error:
            raise await self._broken(error) from None
        except safe_json.BadJson:
            raise AgentError(f"OpenCode answered {reply.status}, and not with JSON.") from None

    async def _relay(self, stream: aiohttp.ClientResponse) -> None:
        """Without events no turn can be followed, so their end is the server's."""
        frames = FrameReader()
        try:
            async with stream:
                async for chunk in stream.content.iter_any():
                    for event in frames.feed(chunk):
                        if isinstance(event, dict):
                            self.channel.post(event)
        except (aiohttp.ClientError, ModelError):
            pass
        await self.channel.program.end()

    async def _broken(self, error: aiohttp.ClientError | OSError) -> AgentError:
        try:
            async with asyncio.timeout(2):
                return await self.channel.program.exit_error()
        except TimeoutError:
            return AgentError(f"The connection to OpenCode broke: {error}")


def reason_of(error: Any) -> str:
    match error:
        case {"data": {"message": str(message)}} | {"message": str(message)}:
            return clean(message.partition("\n    at ")[0][:2000])
    return orjson.dumps(safe_json.cleaned(error)).decode()[:2000]


def _config(users_own: str | None) -> str:
    """This is laid over the user's config files. Respool restores files, so OpenCode keeps no snapshots."""
    config = safe_json.parse_object(users_own or "{}")
    if config is None:
        raise AgentError("OPENCODE_CONFIG_CONTENT must be a JSON object, without comments.")
    plugins = [*config.get("plugin", []), _GATE.as_uri()]
    return orjson.dumps(config | {"snapshot": False, "plugin": plugins}).decode()
