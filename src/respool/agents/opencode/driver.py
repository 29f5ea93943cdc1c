"""Drives OpenCode over HTTP. A position's mark is the id of a message."""

import asyncio
import re
from typing import Any

from respool.agents.external.confinement import Confinement
from respool.agents.external.driver import Abilities, AgentError, ConversationLost, Driver, Launch, Product
from respool.agents.external.images import base64_of
from respool.agents.external.recorder import Recorder
from respool.agents.opencode.server import TITLE, OpenCodeNotFound, OpenCodeServer
from respool.agents.opencode.turn import OpenCodeTurn
from respool.agents.protocol import Position
from respool.history.entries import UserMessage, images, text_of
from respool.history.runs import Ending, Status
from respool.models.wires.base import given
from respool.safe_json import JsonObject

_COMMAND = re.compile(r"/(\S+)\s*(.*)", re.DOTALL)
_PLANNER = "plan"


class OpenCodeDriver(Driver):
    product = Product(
        TITLE,
        "opencode",
        "1.19.5",
        "npm install -g opencode-ai",
        Abilities(
            steering=True,
            images=True,
            compaction=True,
            questions=True,
            plans=True,
            slash_commands=True,
            child_agents=True,
        ),
    )

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._server = OpenCodeServer(launch)
        self._session = ""
        self._turn: OpenCodeTurn | None = None
        self._planner: str | None = None

    @classmethod
    def resume_command(cls, position: Position) -> list[str]:
        return ["opencode", "--session", position.session]

    @property
    def is_alive(self) -> bool:
        return self._server.is_alive

    @property
    def confinement(self) -> Confinement | None:
        return self._server.confinement

    async def open(self, position: Position | None) -> Position:
        await self._server.start(position.session if position else None)
        await self._server.listen()
        if position is None or position.mark is None:
            return await self._create()
        await self._require(position, f"/message/{position.mark}")
        await self._require_workspace(await self._require(position))
        self._session = position.session
        return await self.locate()

    async def prompt(self, message: UserMessage, record: Recorder) -> Ending:
        self._planner = await self._find_planner() if record.is_planning else None
        command = _COMMAND.fullmatch(text_of(message))
        if command and command[1] in [each["name"] for each in await self._server.get("/command")]:
            body = {"command": command[1], "arguments": command[2], "parts": _images_of(message)}
            return await self._run(
                "command", given(**body, model=self.launch.model, agent=self._planner), record
            )
        if command and command[1] in ("compact", "summarize"):
            return await self.compact(None, record)
        return await self._run("message", self._body(message, self._planner), record)

    async def steer(self, message: UserMessage) -> None:
        if self._turn:
            agent = self._planner if self._turn.is_planning else None
            await self._turn.steer(message, self._body(message, agent))

    async def compact(self, focus: str | None, record: Recorder) -> Ending:
        last = await self._last_message(self._session)
        if last is None or last.get("summary") is True:
            return Ending(Status.COMPLETED)
        model = self._model() or last.get("model") or {name: last[name] for name in ("providerID", "modelID")}
        return await self._run("summarize", model, record)

    async def abort(self) -> None:
        if self._turn:
            await self._turn.abort()

    async def locate(self) -> Position:
        last = await self._last_message(self._session)
        return Position(self._session, last["id"] if last else None)

    async def recover(self, position: Position) -> Position:
        await self._server.start(position.session)
        await self._require(position)
        self._session = position.session
        return await self.locate()

    async def fork(self, position: Position) -> Position:
        """OpenCode cuts before a message, and copies everything if it does not know that one."""
        await self._server.start(position.session)
        if position.mark is None:
            return await self._create()
        messages = await self._require(position, "/message")
        ids = [each["info"]["id"] for each in messages]
        if position.mark not in ids:
            raise _lost(position)
        kept = ids.index(position.mark) + 1
        cut = {"messageID": ids[kept]} if ids[kept:] else {}
        session = await self._server.post(f"/session/{position.session}/fork", cut)
        await self._require_workspace(session)
        copies = await self._server.get(f"/session/{session['id']}/message")
        if _outline(copies) != _outline(messages[:kept]):
            raise AgentError("OpenCode's copy of the conversation does not end where it should.")
        return Position(session["id"], copies[-1]["info"]["id"])

    async def close(self) -> None:
        await self._server.close()

    async def _run(self, action: str, body: JsonObject, record: Recorder) -> Ending:
        self._turn = OpenCodeTurn(self._server, record, self._session)
        return await self._turn.run(action, body)

    async def _create(self) -> Position:
        """Without a title it would ask a model for one, in a call whose usage it never reports."""
        self._session = (await self._server.post("/session", {"title": "Respool session"}))["id"]
        return Position(self._session)

    async def _require(self, position: Position, path: str = "") -> Any:
        try:
            return await self._server.get(f"/session/{position.session}{path}")
        except OpenCodeNotFound:
            raise _lost(position) from None

    async def _require_workspace(self, session: JsonObject) -> None:
        """A conversation's tools work in its own folder, wherever the server was started."""
        if session["directory"] != str(await asyncio.to_thread(self.launch.workspace.resolve)):
            raise ConversationLost(f"OpenCode's conversation belongs to the folder {session['directory']}.")

    async def _last_message(self, session: str) -> JsonObject | None:
        messages = await self._server.get(f"/session/{session}/message?limit=1")
        return messages[-1]["info"] if messages else None

    async def _find_planner(self) -> str | None:
        """Its plan mode is an agent, which its user may have turned off."""
        return _PLANNER if _PLANNER in [each["name"] for each in await self._server.get("/agent")] else None

    def _body(self, message: UserMessage, agent: str | None) -> JsonObject:
        text = text_of(message)
        parts = [*([{"type": "text", "text": text}] if text else []), *_images_of(message)]
        return given(parts=parts, model=self._model(), system=self.launch.instructions, agent=agent)

    def _model(self) -> JsonObject | None:
        if self.launch.model is None:
            return None
        provider, _, name = self.launch.model.partition("/")
        if not name:
            message = f"OpenCode names a model as provider/name, not {provider!r}."
            raise AgentError(f"{message} `opencode models` lists them.", code="model_not_found")
        return {"providerID": provider, "modelID": name}


def _images_of(message: UserMessage) -> list[JsonObject]:
    """The images, only as bytes: OpenCode would fetch a URL, or read the file that it names."""
    return [
        {"type": "file", "mime": each.media_type, "url": f"data:{each.media_type};base64,{base64_of(each)}"}
        for each in images(message)
    ]


def _outline(messages: list[JsonObject]) -> list[tuple[str, int, int]]:
    """A copy has ids of its own."""
    return [(each["info"]["role"], each["info"]["time"]["created"], len(each["parts"])) for each in messages]


def _lost(position: Position) -> ConversationLost:
    return ConversationLost(f"OpenCode's conversation {position.session} is gone, or has lost its end.")
