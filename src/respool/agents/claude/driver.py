"""Drives Claude Code over the SDK's stream of JSON lines.

The SDK supplies the program and the fork. Its client is not used: it would start the program outside our
supervisor and with the server's environment, and it parts requests for approval from the messages they follow.
"""

import asyncio
import importlib.util
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from respool.agents.claude import files, sandbox, settings
from respool.agents.claude.cost import USAGE_REQUEST, CostWatch
from respool.agents.claude.permissions import HOOKS, ClaudePermissions
from respool.agents.claude.turn import ClaudeTurn
from respool.agents.claude.usage import UsageTracker
from respool.agents.external.channel import PipedDriver
from respool.agents.external.driver import Abilities, AgentError, Launch, Product
from respool.agents.external.recorder import Recorder
from respool.agents.protocol import Position
from respool.history.entries import UserMessage
from respool.history.parts import Text
from respool.history.runs import Ending
from respool.safe_json import JsonObject, as_object

T = TypeVar("T")

_ARGUMENTS = (
    *("--input-format=stream-json", "--output-format=stream-json", "--verbose"),
    *("--include-partial-messages", "--replay-user-messages", "--permission-prompt-tool=stdio"),
    "--thinking-display=summarized",
    # Whatever wakes it later would start a turn that belongs to no run.
    "--disallowedTools=ScheduleWakeup,Monitor,Workflow",
)
_VARIABLES = {
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_CRON": "1",
}
_FLUSH_SECONDS = 1
_TOTALS_SECONDS = 10


class ClaudeDriver(PipedDriver):
    product = Product(
        "Claude Code",
        "claude",
        "2.1.358",
        "pip install --upgrade claude-agent-sdk",
        Abilities(
            steering=True,
            images=True,
            compaction=True,
            compaction_focus=True,
            questions=True,
            plans=True,
            slash_commands=True,
            child_agents=True,
        ),
        extra="claude",
    )

    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._position = Position(str(uuid.uuid4()))
        self._tracker = UsageTracker({})
        self._cost = CostWatch()
        self._turn: ClaudeTurn | None = None
        self._usual_mode = "default"
        self._was_left_planning = False

    @classmethod
    def find(cls, path: str | None) -> tuple[str, ...] | None:
        sdk = importlib.util.find_spec("claude_agent_sdk")
        if not (sdk and sdk.origin):
            return None
        bundled = Path(sdk.origin).with_name("_bundled") / "claude"
        return (str(bundled),) if bundled.exists() else super().find(path)

    @classmethod
    def withheld(cls, environment: Mapping[str, str]) -> set[str]:
        """Without a terminal it takes an API key over a subscription, unasked. CLAUDECODE marks a nested session."""
        is_key_unwanted = "ANTHROPIC_API_KEY" in environment and settings.prefers_login(environment)
        return {"CLAUDECODE", "ANTHROPIC_API_KEY"} if is_key_unwanted else {"CLAUDECODE"}

    @classmethod
    def resume_command(cls, position: Position) -> list[str]:
        return ["claude", "--resume", position.session]

    @staticmethod
    def is_reply(message: JsonObject) -> bool:
        return False

    async def open(self, position: Position | None) -> Position:
        if position and position.mark:
            if not await _on_files(lambda: files.holds(position, self.launch.environment)):
                raise files.lost(position)
            self._position = await self.recover(position)
        flag = "--resume" if self._position.mark else "--session-id"
        model = [f"--model={self.launch.model}"] if self.launch.model else []
        arguments = [*_ARGUMENTS, *model, f"{flag}={self._position.session}"]
        arguments += [sandbox.WITHOUT_ITS_OWN] if self.launch.sandbox else []
        needs = partial(sandbox.needs, self.launch, self._position.file)
        await self.start(*arguments, needs=needs, variables=_VARIABLES)
        await self._initialize()
        if self._position.mark:
            totals = await self._totals()
            self._tracker = UsageTracker(
                as_object(totals["model_usage"]) if "model_usage" in totals else None
            )
            self._cost = CostWatch(totals.get("total_cost_usd"))
        return self._position

    async def prompt(self, message: UserMessage, record: Recorder) -> Ending:
        if record.is_planning != self._was_left_planning:
            mode = "plan" if record.is_planning else self._usual_mode
            await self._request({"subtype": "set_permission_mode", "mode": mode})
        position = self._turn.position if self._turn else self._position
        permissions = ClaudePermissions(record, self.launch)
        self._turn = ClaudeTurn(self.channel, self._tracker, self._cost, permissions, record, position)
        ending = await self._turn.run(message)
        self._was_left_planning = record.is_planning  # it leaves plan mode itself when a plan is allowed
        return ending

    async def steer(self, message: UserMessage) -> None:
        if self._turn:
            await self._turn.steer(message)

    async def compact(self, focus: str | None, record: Recorder) -> Ending:
        return await self.prompt(UserMessage((Text(f"/compact {focus or ''}".strip()),)), record)

    async def abort(self) -> None:
        if self._turn:
            self._turn.is_aborted = True
        await self._send({"subtype": "interrupt", "cancel_queued": True})

    async def locate(self) -> Position:
        """The end of the conversation. Claude Code writes its file a moment after it has told us."""
        expected = self._turn.position if self._turn else self._position
        for _ in range(_FLUSH_SECONDS * 20 if expected.mark else 0):
            if not self.is_alive or await _on_files(lambda: files.holds(expected, self.launch.environment)):
                break
            await asyncio.sleep(1 / 20)
        return await self.recover(expected)

    async def recover(self, position: Position) -> Position:
        return await _on_files(lambda: files.end_of(position.session, self.launch.environment))

    async def fork(self, position: Position) -> Position:
        if position.mark is None:
            return self._position
        return await _on_files(lambda: files.fork(position, self.launch))

    async def _initialize(self) -> None:
        request: JsonObject = {"subtype": "initialize", "hooks": HOOKS, "forwardSubagentText": True}
        if self.launch.instructions:
            request |= {"appendSystemPrompt": self.launch.instructions, "systemPromptSnapshot": False}
        reply = await self._request(request)
        if not (reply.get("hooks_applied") and reply.get("hook_on_failure_supported")):
            raise AgentError("Claude Code did not take the hook that holds its calls for approval.")
        mode = reply.get("current_permission_mode")
        # A conversation keeps that mode.
        self._was_left_planning = mode == "plan" and bool(self._position.mark)
        if mode and mode != "plan":
            self._usual_mode = mode

    async def _totals(self) -> JsonObject:
        with suppress(TimeoutError, AgentError, KeyError):
            async with asyncio.timeout(_TOTALS_SECONDS):
                reply = await self._request(USAGE_REQUEST)
                return dict(reply["session"])
        return {}

    async def _request(self, request: JsonObject) -> JsonObject:
        """Send a request and wait for its reply. Only between turns, where no other event matters."""
        await self._send(request)
        while True:
            match await self.channel.event():
                case {"type": "control_response", "response": reply} if (
                    reply["request_id"] == request["subtype"]
                ):
                    if reply["subtype"] == "error":
                        raise AgentError(f"Claude Code refused to start: {reply.get('error')}")
                    return reply.get("response") or {}
                case {"type": "result", "errors": [reason, *_]}:
                    if reason.startswith("No conversation found"):
                        raise files.lost(self._position)
                    raise AgentError(f"Claude Code refused to start: {reason}")

    async def _send(self, request: JsonObject) -> None:
        message = {"type": "control_request", "request_id": request["subtype"], "request": request}
        await self.channel.program.send(message)


async def _on_files(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except OSError as error:
        raise AgentError(f"Claude Code's files cannot be used: {error.filename}: {error.strerror}.") from None
