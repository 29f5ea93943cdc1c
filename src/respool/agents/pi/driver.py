"""Drives Pi over its RPC mode."""

import asyncio
from functools import partial
from pathlib import Path

import orjson

from respool.agents.external.channel import PipedDriver
from respool.agents.external.driver import Abilities, AgentError, Product
from respool.agents.external.images import base64_of
from respool.agents.external.recorder import Recorder
from respool.agents.pi import files, sandbox
from respool.agents.pi.turn import PiTurn, command
from respool.agents.protocol import Position
from respool.history.entries import UserMessage, images, text_of
from respool.history.runs import Ending
from respool.safe_json import JsonObject, as_object, as_objects

_EXTENSION = str(Path(__file__).with_name("extension.js"))


class PiDriver(PipedDriver):
    product = Product(
        "Pi",
        "pi",
        "1.10.0",
        "npm install -g @earendil-works/pi-coding-agent",
        Abilities(
            steering=True,
            images=True,
            compaction=True,
            compaction_focus=True,
            questions=True,
            slash_commands=True,
        ),
    )

    _position: Position | None = None
    _model = "pi"

    @staticmethod
    def is_reply(message: JsonObject) -> bool:
        """A prompt has no id, so its response comes as an event: Pi may ask questions before it sends that."""
        return message.get("type") == "response" and "id" in message

    @classmethod
    def resume_command(cls, position: Position) -> list[str]:
        return ["pi", "--session", position.file or position.session]

    async def open(self, position: Position | None) -> Position:
        if position:
            self._position = await self.recover(position)
            await self._start("--session", position.file or "", resumed=position.file)
        else:
            await self._start()
        await self._extension("instruct", orjson.dumps(self.launch.instructions or "").decode())
        return await self.locate()

    async def prompt(self, message: UserMessage, record: Recorder) -> Ending:
        return await self._turn(record).follow({"type": "prompt"} | _input(message))

    async def steer(self, message: UserMessage) -> None:
        await command(self.channel, "steer", **_input(message))

    async def compact(self, focus: str | None, record: Recorder) -> Ending:
        instructions = {"customInstructions": focus} if focus else {}
        return await self._turn(record).follow({"type": "compact"} | instructions)

    async def abort(self) -> None:
        await command(self.channel, "clear_queue")
        await command(self.channel, "abort")

    async def locate(self) -> Position:
        """An extension may have switched to another session."""
        state = await command(self.channel, "get_state")
        session, known = str(state.get("sessionId")), self._position
        mark = known.mark if known and known.session == session else None
        newer = await command(self.channel, "get_entries", **({"since": mark} if mark else {}))
        marks = files.marks_in(as_objects(newer.get("entries")))
        self._model = str(as_object(state.get("model")).get("id") or self._model)
        file = state.get("sessionFile")
        if file and self.confinement:
            file = await asyncio.to_thread(sandbox.own_file, file, self.confinement.sandbox)
        self._position = Position(session, marks[-1] if marks else mark, file)
        return self._position

    async def recover(self, position: Position) -> Position:
        return await asyncio.to_thread(files.end_of, position)

    async def fork(self, position: Position) -> Position:
        """Copy the whole file for our workspace with `--fork`. If that holds too much, fork the copy in turn."""
        await self.recover(position)
        await self._start("--fork", position.file or "", copied=position.file)
        copy = whole = await self.locate()
        if whole.mark != position.mark:
            try:
                await self._extension("fork", position.mark or "")
                copy = await self.locate()
            finally:
                if whole.file and whole.file != position.file:
                    await asyncio.to_thread(Path(whole.file).unlink, missing_ok=True)
        if copy.mark != position.mark or copy.file == position.file or await self.recover(copy) != copy:
            message = "Pi's copy of the conversation does not end where it should."
            raise AgentError(message, code="fork_failed")
        return copy

    async def _start(self, *arguments: str, resumed: str | None = None, copied: str | None = None) -> None:
        needs = partial(sandbox.needs, self.launch, resumed, copied)
        model = ("--model", self.launch.model) if self.launch.model else ()
        await self.start("--mode", "rpc", "--extension", _EXTENSION, *model, *arguments, needs=needs)
        offered = as_objects((await command(self.channel, "get_commands")).get("commands"))
        if not any(each.get("name") == "respool-fork" for each in offered):
            message = "Pi did not load Respool's extension, so its tools could not be held for approval."
            raise AgentError(message)

    async def _extension(self, name: str, argument: str) -> None:
        await command(self.channel, "prompt", message=f"/respool-{name} {argument}")

    def _turn(self, record: Recorder) -> PiTurn:
        return PiTurn(self.channel, record, self._model, self.locate)


def _input(message: UserMessage) -> JsonObject:
    attached = [
        {"type": "image", "data": base64_of(each), "mimeType": each.media_type} for each in images(message)
    ]
    return {"message": text_of(message)} | ({"images": attached} if attached else {})
