"""Drives an agent over the Agent Client Protocol. Only `open` needs the protocol's SDK."""

import asyncio
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from respool.agents.acp.marks import Mark
from respool.agents.acp.profile import Profile
from respool.agents.external.confinement import Confinement
from respool.agents.external.driver import SLASH_COMMAND, AgentError, ConversationLost, Driver
from respool.agents.external.needs import text_in
from respool.agents.external.program import Program
from respool.agents.external.recorder import Recorder
from respool.agents.protocol import Position
from respool.history.entries import UserMessage, images, text_of
from respool.history.runs import Ending
from respool.safe_json import as_text, parse_object

if TYPE_CHECKING:
    from respool.agents.acp.conversation import Conversation

_INSTRUCTIONS = """\
[Instructions for this conversation. They replace any that were given in this way before.]

<instructions>
{}
</instructions>

"""


class AcpDriver(Driver):
    profile: ClassVar[Profile]

    _program: Program | None = None
    _conversation: "Conversation | None" = None
    _mark = Mark()

    @classmethod
    def missing_package(cls) -> str | None:
        return None if find_spec("acp") else "acp"

    @classmethod
    def version_of(cls, program: Path) -> str | None:
        """From its package's manifest, since `--version` takes Gemini CLI seconds."""
        for folder in program.resolve().parents if cls.profile.npm_package else ():
            manifest = parse_object(text_in(folder / "package.json")) or {}
            if manifest.get("name") == cls.profile.npm_package:
                return as_text(manifest.get("version")) or None
        return None

    @classmethod
    def resume_command(cls, position: Position) -> list[str]:
        return [*cls.profile.resume, position.session] if cls.profile.resume else []

    @property
    def conversation(self) -> "Conversation":
        assert self._conversation
        return self._conversation

    @property
    def confinement(self) -> Confinement | None:
        return self._program.confinement if self._program else None

    @property
    def is_alive(self) -> bool:
        return self._conversation is not None and self._conversation.peer.is_alive

    async def open(self, position: Position | None) -> Position:
        launch, profile = self.launch, self.profile
        model = (profile.model_flag, launch.model) if profile.model_flag and launch.model else ()
        needs = partial(profile.needs, launch)
        variables = await asyncio.to_thread(profile.variables, launch)
        self._program = await Program.start(
            self.product.title, launch, *profile.arguments, *model, needs=needs, variables=variables
        )
        # The SDK is slow to import, which is done while the agent starts.
        module = await asyncio.to_thread(import_module, "respool.agents.acp.conversation")
        self._conversation = module.Conversation(self._program, launch, profile)
        mark = Mark.read(position.mark if position else None)
        await self.conversation.open(position.session if position else None, mark)
        self._mark = mark if position else Mark(mode=self.conversation.first_mode)
        return self._position()

    async def prompt(self, message: UserMessage, record: Recorder) -> Ending:
        text, attached = text_of(message), images(message)
        if attached and not self.conversation.takes_images:
            raise AgentError(f"{self.product.title} takes no images.", code="images_not_supported")
        mark, instructions = self._mark.next(), self.launch.instructions or ""
        is_command = bool(SLASH_COMMAND.match(text))
        if not is_command:  # a command must come first, and may leave no trace in the conversation
            text = text if mark.has(instructions) else _INSTRUCTIONS.format(instructions or "None.") + text
            mark = mark.told(text, instructions)
        prompt = await self.conversation.prepare(text, attached, is_planning=record.is_planning)
        self._mark = mark
        await record.reached(self._position())
        return await self.conversation.prompt(prompt, record, is_command=is_command)

    async def abort(self) -> None:
        await self.conversation.cancel()

    async def locate(self) -> Position:
        return self._position()

    async def recover(self, position: Position) -> Position:
        """Whether the agent has kept its last prompt shows when the conversation is next opened."""
        return position

    async def fork(self, position: Position) -> Position:
        raise ConversationLost(f"{self.product.title} cannot copy a part of a conversation.")

    async def close(self) -> None:
        if self._program:
            await self._program.end()
        if self._conversation:
            await self._conversation.peer.close()

    def _position(self) -> Position:
        return Position(self.conversation.id, self._mark.stored())


def driver_for(known: Profile) -> type[AcpDriver]:
    class ProfiledDriver(AcpDriver):
        profile = known
        product = known.product

    return ProfiledDriver
