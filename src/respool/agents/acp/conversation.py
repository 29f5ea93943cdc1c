"""One session of an agent: opening it, choosing its mode and model, and passing its messages to the turn."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from acp import PROTOCOL_VERSION, RequestError, schema
from acp.utils import validate_model
from pydantic import ValidationError

from respool import __version__
from respool.agents.acp.marks import Mark, Replay
from respool.agents.acp.peer import Peer, Refusal
from respool.agents.acp.permissions import CANCELLED
from respool.agents.acp.profile import Profile
from respool.agents.acp.selectors import Selector, plain_model
from respool.agents.acp.turn import AcpTurn
from respool.agents.acp.usage import Billing, RunningCost
from respool.agents.external.driver import AgentError, ConversationLost, Launch
from respool.agents.external.images import base64_of
from respool.agents.external.options import Command
from respool.agents.external.program import Program
from respool.agents.external.recorder import Recorder
from respool.history.parts import Image
from respool.history.runs import Ending, Status
from respool.safe_json import JsonObject, as_object, as_text
from respool.text import clean


class Conversation:
    """We offer the agent neither files nor terminals, so it uses its own, inside its sandbox."""

    def __init__(self, program: Program, launch: Launch, profile: Profile) -> None:
        self.id = ""
        self.takes_images = False
        self.first_mode = ""
        self.peer = Peer(program, self._handle, profile.login)
        self._title = program.title
        self._launch = launch
        self._profile = profile
        self._modes, self._models = Selector("mode"), Selector("model")
        self._mode: str | None = None
        self._cost = RunningCost()
        self._replay: Replay | None = None
        self._turn: AcpTurn | None = None

    async def open(self, session_id: str | None, mark: Mark) -> None:
        able = await self._initialize()
        self.takes_images = bool(able.prompt_capabilities and able.prompt_capabilities.image)
        if session_id is None:
            request = schema.NewSessionRequest(cwd=str(self._launch.workspace), mcp_servers=[])
            answer = await self.peer.request("session/new", request)
            self.id = validate_model(answer, schema.NewSessionResponse).session_id
        elif able.load_session:
            answer = await self._load(session_id, mark)
        else:
            raise ConversationLost(f"{self._title} cannot resume a conversation.")
        self._read_options(answer)
        self.first_mode = mark.mode or self._modes.current or ""
        self._choose_mode()
        await self._choose_model()

    async def prepare(self, text: str, images: Sequence[Image], *, is_planning: bool) -> schema.PromptRequest:
        """The agent may have changed its mode in the last turn. The text goes last, where `Replay` looks for it."""
        mode = self._planning_mode() if is_planning else self._mode
        if mode:
            await self._modes.select(self.peer, self.id, mode)
        pictures = [await asyncio.to_thread(_block_of, each) for each in images]
        words = [schema.TextContentBlock(text=text)] if text else []
        return schema.PromptRequest(session_id=self.id, prompt=[*pictures, *words])

    async def prompt(self, request: schema.PromptRequest, record: Recorder, *, is_command: bool) -> Ending:
        if record.is_stopping:  # the agent would not take an earlier `cancel` to mean this prompt
            return Ending(Status.STOPPED)
        model = plain_model(self._models.current or "") or self._launch.model or self._profile.product.program
        billing = Billing(record, model, self._cost, expects_call=not is_command)
        self._turn = AcpTurn(self._title, record, billing)
        try:
            return await self._turn.follow(self.peer.request("session/prompt", request))
        finally:
            self._turn = None
            if self._launch.mode or self._profile.mode:  # Gemini CLI changes its mode without an update
                self._modes.current = None

    async def cancel(self) -> None:
        await self.peer.notify("session/cancel", schema.CancelNotification(session_id=self.id))

    async def _initialize(self) -> schema.AgentCapabilities:
        request = schema.InitializeRequest(
            protocol_version=PROTOCOL_VERSION,
            client_capabilities=schema.ClientCapabilities(),
            client_info=schema.Implementation(name="respool", version=__version__),
        )
        answer = validate_model(await self.peer.request("initialize", request), schema.InitializeResponse)
        if answer.protocol_version != PROTOCOL_VERSION:
            versions = (
                f"version {answer.protocol_version} of the protocol, and Respool version {PROTOCOL_VERSION}"
            )
            raise AgentError(f"{self._title} speaks {versions}.", code="agent_unreadable")
        return answer.agent_capabilities or schema.AgentCapabilities()

    async def _load(self, session_id: str, mark: Mark) -> JsonObject:
        """An agent may report success and start empty, so what it plays back must hold our last prompt."""
        self.id, self._replay = session_id, Replay(mark)
        self._cost.total = None
        request = schema.LoadSessionRequest(
            cwd=str(self._launch.workspace), session_id=session_id, mcp_servers=[]
        )
        try:
            answer = await self.peer.request("session/load", request)
        except Refusal as refusal:
            raise ConversationLost(f"{refusal.message.rstrip('.')}.") from None
        replay, self._replay = self._replay, None
        if not replay.has_prompt:
            raise ConversationLost(f"{self._title}'s own conversation lacks the last turn.")
        return answer

    def _choose_mode(self) -> None:
        usual = self._profile.mode or self._modes.find(self.first_mode) or self._modes.current
        self._launch.options.default_mode = usual
        wanted = self._launch.mode or self._profile.mode
        self._mode = self._modes.find(wanted) if wanted else usual
        if wanted and self._mode is None:
            known = ", ".join(each.id for each in self._modes.choices) or "none"
            raise AgentError(f"{self._title} has no mode {wanted!r}. It has: {known}.", code="mode_not_found")

    def _planning_mode(self) -> str | None:
        """Never the session's own, in which the agent may not ask."""
        own = self._modes.find("plan") if self._profile.product.abilities.plans else None
        return own or self._modes.find(self._launch.options.default_mode or "")

    async def _choose_model(self) -> None:
        """An agent may take a model that it does not list, so it is left to refuse one."""
        wanted = self._launch.model
        if wanted is None or self._profile.model_flag:
            return
        if not self._models.choices:
            message = f"{self._title} offers no choice of model. Leave `model` out, and use its own settings."
            raise AgentError(message, code="model_not_supported")
        await self._models.select(self.peer, self.id, self._models.find(wanted) or wanted)

    def _read_options(self, answer: JsonObject) -> None:
        self._modes.read(answer)
        self._models.read(answer)
        options = self._launch.options
        options.modes, options.models = self._modes.choices, self._models.choices
        if self._profile.model_flag:
            options.models = tuple(replace(each, id=plain_model(each.id)) for each in options.models)

    async def _handle(self, method: str, params: object, is_notification: bool) -> JsonObject | None:
        """Nothing here waits before a message has its place in the turn's order."""
        if method == "session/update":
            self._update(as_object(params))
        elif method == "session/request_permission":
            return await self._turn.ask(as_object(params)) if self._turn else CANCELLED
        elif not is_notification:
            raise RequestError.method_not_found(method)
        return None

    def _update(self, params: JsonObject) -> None:
        sent = as_object(params.get("update"))
        try:
            notification = validate_model(params, schema.SessionNotification)
        except ValidationError:
            if self._turn:
                self._turn.unread(as_text(sent.get("sessionUpdate")))
            return
        if self.id and notification.session_id != self.id:
            return
        match notification.update:
            case schema.AvailableCommandsUpdate(available_commands=commands):
                offered = (Command(clean(each.name), clean(each.description)) for each in commands)
                self._launch.options.commands = tuple(offered)
            case schema.CurrentModeUpdate(current_mode_id=mode):
                self._modes.current = mode
            case schema.ConfigOptionUpdate():
                self._read_options(sent)
            case schema.UserMessageChunk(content=schema.TextContentBlock(text=text)) if self._replay:
                self._replay.user_said(text)
            case update if self._turn:
                self._turn.take(update)


def _block_of(image: Image) -> schema.ImageContentBlock:
    return schema.ImageContentBlock(data=base64_of(image), mime_type=image.media_type)
