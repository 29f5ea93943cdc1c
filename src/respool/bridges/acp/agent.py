"""The protocol's methods: opening sessions, and handing each request to its session."""

import asyncio
import functools
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any, ParamSpec, TypeVar, cast, get_args

import acp
from acp import RequestError, schema

from respool import __version__
from respool.bridges.acp.editor import Editor, new_id
from respool.bridges.acp.prompts import Block
from respool.bridges.acp.thread import Thread
from respool.bridges.link import ServerLink
from respool.client import ApiError, Client
from respool.client.opening import after_rotations, is_unused, require_ready
from respool.client.results import Session
from respool.client.routes import NewSession, SandboxMode
from respool.errors import InvalidRequest, NotFound, RespoolError

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger(__name__)

_PAGE = 100
_INTERNAL_ERROR = -32603
_ERROR_CODES: dict[int | None, int] = {400: -32602, 404: -32002}
_CAPABILITIES = schema.AgentCapabilities(
    load_session=True,
    prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
    session_capabilities=schema.SessionCapabilities(
        list=schema.SessionListCapabilities(),
        resume=schema.SessionResumeCapabilities(),
        close=schema.SessionCloseCapabilities(),
    ),
)


async def serve(link: ServerLink, settings: NewSession, *streams: Any) -> None:
    """Talk to an editor until it leaves: on standard input and output, or on a writer and a reader."""
    agent = EditorAgent(link, settings)
    with closing(agent), suppress(ConnectionError):
        await acp.run_agent(cast(acp.Agent, agent), *streams)  # the SDK refuses the methods that it lacks


def _refusing(method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """Turns our errors into the protocol's, whose message an editor shows."""

    @functools.wraps(method)
    async def translated(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return await method(*arguments, **options)
        except (ApiError, RespoolError) as error:
            code = _ERROR_CODES.get(error.status, _INTERNAL_ERROR)
            raise RequestError(code, error.message, {"code": error.code}) from error
        except ConnectionError as error:
            raise RequestError.request_cancelled() from error  # the editor has gone, which is no fault

    return translated


class EditorAgent:
    """Respool, as the agent that an editor talks to. `settings` are those of new sessions."""

    def __init__(self, link: ServerLink, settings: NewSession) -> None:
        self._link, self._settings = link, settings
        self._threads: dict[str, Thread] = {}
        self._made_here: set[str] = set()

    def on_connect(self, connection: acp.Client) -> None:
        self._connection = connection

    def close(self) -> None:
        for thread in self._threads.values():
            thread.close()

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=_CAPABILITIES,
            agent_info=schema.Implementation(name="respool", title="Respool", version=__version__),
            auth_methods=[],
        )

    @_refusing
    async def new_session(self, cwd: str, **request: Any) -> schema.NewSessionResponse:
        _require_absolute(cwd)
        session, warnings = await self._create(cwd)
        self._made_here.add(session.id)
        thread = await self._open(session.id, session, cwd, request, warnings, replays=False)
        return schema.NewSessionResponse(session_id=session.id, **_menus(thread))

    @_refusing
    async def load_session(self, cwd: str, session_id: str, **request: Any) -> schema.LoadSessionResponse:
        return schema.LoadSessionResponse(
            **_menus(await self._reopen(session_id, cwd, request, replays=True))
        )

    @_refusing
    async def resume_session(self, cwd: str, session_id: str, **request: Any) -> schema.ResumeSessionResponse:
        thread = await self._reopen(session_id, cwd, request, replays=False)
        return schema.ResumeSessionResponse(**_menus(thread))

    @_refusing
    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        """Those that have a folder and a title. An editor opens many that never get a message."""
        is_local = self._link.is_on_this_machine
        folder = await asyncio.to_thread(os.path.realpath, cwd) if cwd and is_local else None
        page = await self._link.call(lambda c: c.list_sessions(workspace=folder, after=cursor, limit=_PAGE))
        found = [
            schema.SessionInfo(
                session_id=session.id,
                cwd=place,
                title=session.title,
                updated_at=datetime.fromtimestamp(session.updated_at, UTC).isoformat(),
            )
            for session in page.data
            if (place := cwd or session.workspace) and session.title
        ]
        return schema.ListSessionsResponse(
            sessions=found, next_cursor=page.data[-1].id if page.has_more else None
        )

    @_refusing
    async def close_session(self, session_id: str, **_: Any) -> None:
        """The protocol has this cancel a prompt. A run that began elsewhere goes on."""
        thread = self._thread(session_id)
        del self._threads[session_id]
        with closing(thread):
            await thread.cancel(only_own=True)
        if session_id in self._made_here:
            self._made_here.remove(session_id)
            await self._link.call(lambda client: _delete_if_unused(client, session_id))

    @_refusing
    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        return schema.PromptResponse(stop_reason=await self._thread(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session_id in self._threads:
            await self._threads[session_id].cancel()

    @_refusing
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self._thread(session_id).options.choose("mode", mode_id)

    @_refusing
    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        options = self._thread(session_id).options
        await options.choose(config_id, value)
        return schema.SetSessionConfigOptionResponse(config_options=options.menus())

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise NotFound(f"The session {session_id} is not open. Load it first.", code="session_not_found")
        return self._threads[session_id]

    async def _create(self, cwd: str) -> tuple[Session, list[str]]:
        """A session in `cwd` or, with a warning, in no folder."""

        def create(client: Client, key: str, folder: str | None) -> Session:
            require_ready(client, self._settings.get("agent"))
            settings = self._settings | NewSession(workspace=folder)
            return client.create_session(idempotency_key=key, **settings)

        key = new_id()
        why = "The server is on another machine."
        if self._link.is_on_this_machine:
            try:
                await self._link.grant(cwd)
                return await self._link.call(lambda client: create(client, key, cwd)), []
            except ApiError as error:
                if error.code != "workspace_not_allowed":
                    raise
                why = error.message
        session = await self._link.call(lambda client: create(client, f"{key}-bare", None))
        return session, [f"The agent gets no files and no shell. {why}"]

    async def _reopen(self, session_id: str, cwd: str, request: dict[str, Any], *, replays: bool) -> Thread:
        _require_absolute(cwd)
        with suppress(ApiError):  # what needs the folder will say why it cannot have it
            await self._link.grant(cwd)
        sandbox = self._settings.get("sandbox")
        session = await self._link.call(lambda client: _current(client, session_id, sandbox))
        warnings = []
        if session.workspace and session.workspace != await asyncio.to_thread(os.path.realpath, cwd):
            warnings.append(f"This session works in {session.workspace}, and not in the editor's folder.")
            if self._link.is_shared:
                with suppress(ApiError):
                    await self._link.grant(session.workspace)
        return await self._open(session_id, session, cwd, request, warnings, replays=replays)

    async def _open(
        self,
        known_as: str,
        session: Session,
        cwd: str,
        request: dict[str, Any],
        warnings: list[str],
        *,
        replays: bool,
    ) -> Thread:
        if known_as in self._threads:
            self._threads.pop(known_as).close()
        thread = Thread(self._link, Editor(self._connection, known_as), session, cwd)
        thread.warnings = warnings + _not_honoured(request)
        for warning in thread.warnings:
            log.warning("%s", warning)
        await thread.open(replays=replays)
        for chosen in request.get("config_options") or []:
            await thread.options.choose(chosen.config_id, chosen.value)
        self._threads[known_as] = thread
        thread.watch()
        return thread


def _menus(thread: Thread) -> dict[str, Any]:
    return {"modes": thread.options.modes(), "config_options": thread.options.menus()}


def _require_absolute(cwd: str) -> None:
    if not cwd.startswith("/"):
        raise InvalidRequest(f"The editor's folder must be an absolute path, and `{cwd}` is none.")


def _current(client: Client, session_id: str, least: SandboxMode | None) -> Session:
    """The session, or the one that it goes on in after a rotation, with at least that sandbox."""
    session = after_rotations(client, client.get_session(session_id))
    modes = get_args(SandboxMode)
    if least and modes.index(session.sandbox or "off") < modes.index(least):
        return client.update_session(session.id, sandbox=least)
    return session


def _delete_if_unused(client: Client, session_id: str) -> None:
    """Only on `session/close`: some clients make a session, exit, and load it for their first prompt."""
    if is_unused(client, client.get_session(session_id)):
        client.delete_session(session_id)


def _not_honoured(request: dict[str, Any]) -> list[str]:
    """A request may not make the server start a program or open a folder that its operator did not allow."""
    warnings = []
    if servers := request.get("mcp_servers"):
        warnings.append(
            f"The editor's MCP servers are not used: {', '.join(server.name for server in servers)}. "
            "Name them under `[mcp]` in Respool's config, or in an external agent's own."
        )
    if folders := request.get("additional_directories"):
        warnings.append(f"A session has one folder, so these are not part of it: {', '.join(folders)}.")
    if request.get("system_prompt"):
        warnings.append("The editor's system prompt is not used.")
    return warnings
