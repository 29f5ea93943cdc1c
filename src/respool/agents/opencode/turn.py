"""One turn of OpenCode.

Its `session.idle` event comes early and twice, so a turn ends with the reply to the request that started it.
"""

import asyncio
import secrets
import time

from respool.agents.external.driver import AgentError
from respool.agents.external.recorder import Recorder
from respool.agents.external.side_tasks import SideTasks
from respool.agents.opencode.parts import PartRecorder
from respool.agents.opencode.permissions import OpenCodePermissions
from respool.agents.opencode.server import OpenCodeServer, reason_of
from respool.agents.protocol import Position, Summary
from respool.history.entries import Trigger, UserMessage
from respool.history.progress import Retry
from respool.history.runs import Ending, Status
from respool.safe_json import JsonObject, as_count, as_text

_LOG_IN = "Run `opencode auth login`."
_LONGEST_TAIL = 200


class OpenCodeTurn:
    """Follows a turn's events. `mark` is the last message that it has added."""

    def __init__(self, server: OpenCodeServer, record: Recorder, session: str) -> None:
        self.mark: str | None = None
        self._server = server
        self._record = record
        self._session = session
        self._path = f"/session/{session}"
        self._parts = PartRecorder(record, session)
        self._permissions = OpenCodePermissions(server, record, self._parts)
        self._side_tasks = SideTasks()
        self._messages: list[str] = []
        self._untaken: dict[str, UserMessage] = {}
        self._steering = asyncio.Lock()
        self._is_over = False
        self._fence = secrets.token_hex(8)
        self._compaction: JsonObject = {}
        self._failure: Ending | None = None

    @property
    def is_planning(self) -> bool:
        return self._record.is_planning

    async def run(self, action: str, body: JsonObject) -> Ending:
        self._side_tasks.start("request", self._request(action, body))
        try:
            await self._side_tasks.beside(self._follow())
        finally:
            self._is_over = True
            await self._parts.bill_the_rest()
        await self._clean_up()
        return self._failure or Ending(Status.COMPLETED)

    async def steer(self, message: UserMessage, body: JsonObject) -> None:
        """The running loop finds the message before its next step."""
        async with self._steering:
            if self.mark and not self._is_over:
                added = await self._server.post(f"{self._path}/message", body | {"noReply": True})
                self._untaken[added["info"]["id"]] = message

    async def abort(self) -> None:
        self._permissions.is_aborted = True
        await self._server.post(f"{self._path}/abort")

    async def _request(self, action: str, body: JsonObject) -> None:
        """Start the turn. Its reply can overtake events, so a notice that nobody displays marks their end."""
        refusal = None
        try:
            await self._server.post(f"{self._path}/{action}", body)
        except AgentError as error:
            refusal = Ending(Status.FAILED, "agent_failed", str(error))
        self._failure = self._failure or refusal
        await self._server.post("/tui/show-toast", {"message": self._fence, "variant": "info"})

    async def _follow(self) -> None:
        while True:
            event = await self._server.channel.event()
            kind, details = event.get("type"), event.get("properties")
            if kind == "tui.toast.show" and details and details.get("message") == self._fence:
                return
            if isinstance(kind, str) and isinstance(details, dict):
                await self._take(kind, details)

    async def _take(self, kind: str, details: JsonObject) -> None:
        match kind:
            case "message.updated":
                await self._message(details["info"])
            case "message.part.updated":
                await self._part(details["part"])
            case "message.part.delta":
                self._parts.delta(details)
            case "gate.asked":
                self._side_tasks.start(details["id"], self._permissions.gate(details))
            case "permission.asked":
                self._side_tasks.start(details["id"], self._permissions.permission(details))
            case "question.asked":
                self._side_tasks.start(details["id"], self._permissions.question(details))
            case "permission.replied":
                self._side_tasks.cancel(details["requestID"])
            case _ if details.get("sessionID") == self._session:
                await self._session_event(kind, details)

    async def _session_event(self, kind: str, details: JsonObject) -> None:
        match kind, details:
            case "session.error", {"error": error}:
                self._failure = _failure_of(error)
            case "session.status", {"status": {"type": "retry"} as status}:
                self._record.retrying("OpenCode", _retry_of(status))
            case "session.compacted", _:
                self._failure = None  # It compacts when the model refuses a request as too long.
                summary = Summary(self._parts.summary, _trigger(self._compaction), await self._kept_inputs())
                await self._record.compacted(summary)

    async def _message(self, info: JsonObject) -> None:
        if info["sessionID"] == self._session and info["id"] not in self._messages:
            self._messages.append(info["id"])
            if info["role"] == "assistant":
                await self._take_steering(info["parentID"])
            elif self.mark is None:
                await self._record.reached(Position(self._session, info["id"]))
            self.mark = info["id"]
        if info["role"] == "assistant":
            await self._parts.assistant(info)

    async def _part(self, part: JsonObject) -> None:
        if part["type"] == "compaction" and part["sessionID"] == self._session:
            self._compaction = part
        await self._parts.part(part)

    async def _take_steering(self, answered: str) -> None:
        seen = self._messages[: self._messages.index(answered) + 1] if answered in self._messages else []
        async with self._steering:
            for message_id in [each for each in self._untaken if each in seen]:
                await self._record.steered(self._untaken.pop(message_id))

    async def _kept_inputs(self) -> int:
        """OpenCode keeps a tail of the conversation beside its summary. It may begin inside a turn."""
        if (first := self._compaction.get("tail_start_id")) is None:
            return 0
        kept, is_in_tail = 0, True
        for message in reversed(await self._server.get(f"{self._path}/message?limit={_LONGEST_TAIL}")):
            is_in_tail &= message["info"]["id"] != first
            if message["info"]["role"] == "user" and message["parts"][0]["type"] != "compaction":
                kept += 1
                if not is_in_tail:
                    break
        return max(kept, 1)

    async def _clean_up(self) -> None:
        """Delete steering that came too late, which is queued again, and pass on feedback on a plan."""
        async with self._steering:
            for message_id in self._untaken:
                await self._server.request("DELETE", f"{self._path}/message/{message_id}")
        if (feedback := self._permissions.plan_feedback) and not self._permissions.is_aborted:
            parts = [{"type": "text", "text": feedback}]
            await self._server.post(f"{self._path}/message", {"parts": parts, "noReply": True})


def _trigger(compaction: JsonObject) -> Trigger:
    if compaction.get("overflow"):
        return "overflow"
    return "threshold" if compaction.get("auto") else "manual"


def _retry_of(status: JsonObject) -> Retry:
    """`next` is a time in milliseconds. OpenCode names no limit."""
    due = status.get("next")
    seconds = max(due / 1000 - time.time(), 0) if isinstance(due, int | float) else None
    return Retry(as_text(status.get("message")), as_count(status.get("attempt")), None, seconds)


def _failure_of(error: JsonObject) -> Ending:
    if error.get("name") == "ProviderAuthError" or error.get("data", {}).get("statusCode") == 401:
        return Ending(Status.FAILED, "agent_not_logged_in", f"OpenCode: {reason_of(error)} {_LOG_IN}")
    return Ending(Status.FAILED, "agent_failed", f"OpenCode: {reason_of(error)}")
