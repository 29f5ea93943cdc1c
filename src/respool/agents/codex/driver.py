"""Drives Codex through its app server. A mark is the id of a turn."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from respool import __version__
from respool.agents.codex import sandbox
from respool.agents.codex.replies import Replies
from respool.agents.codex.rpc import call
from respool.agents.codex.rules import files_that_allow, require_no_conflict
from respool.agents.codex.turn import CodexTurn, Thread
from respool.agents.external.channel import PipedDriver
from respool.agents.external.driver import Abilities, AgentError, ConversationLost, Product
from respool.agents.external.images import url_of
from respool.agents.external.recorder import Recorder
from respool.agents.protocol import Position
from respool.history.entries import UserMessage
from respool.history.parts import Image
from respool.history.runs import Ending, Status
from respool.safe_json import JsonObject, as_object, as_objects, as_text


class CodexDriver(PipedDriver):
    product = Product(
        "Codex",
        "codex",
        "0.177.0",
        "npm install -g @openai/codex",
        Abilities(steering=True, images=True, compaction=True, questions=True, plans=True, child_agents=True),
        locks_conversation=True,
    )

    _thread: Thread
    _turn: CodexTurn | None = None
    _sandbox: JsonObject | None = None

    @staticmethod
    def is_reply(message: JsonObject) -> bool:
        return "method" not in message

    @classmethod
    def resume_command(cls, position: Position) -> list[str]:
        return ["codex", "resume", position.session]

    async def open(self, position: Position | None) -> Position:
        await self._start(resumed=position.session if position else None)
        await self._require_login()
        if position is None:
            return await self._load("thread/start")
        await self._load("thread/resume", threadId=position.session, excludeTurns=True)
        async for _ in self._indexing(position.session):
            if (found := await self.locate()).mark:
                return found
        raise ConversationLost("Codex no longer has any turn of this conversation.")

    async def prompt(self, message: UserMessage, record: Recorder) -> Ending:
        """A turn that ends with a plan or an open question is followed by one with the reply."""
        self._turn = None
        await asyncio.to_thread(require_no_conflict, self.launch)
        if record.is_planning and (files := await asyncio.to_thread(files_that_allow, self.launch)):
            warning = "Even while it plans, Codex can run what its own rules allow without asking"
            record.warn("agent_rules_apply", f"{warning}. They are in {', '.join(map(str, files))}.")
        replies, given = Replies(record, self.steer), [message]
        try:
            while given:
                turn = self._turn = CodexTurn(self.channel, record, self._thread, replies)
                ending = await turn.follow(
                    "turn/start",
                    input=[item for each in given for item in _input(each)],
                    sandboxPolicy=self._sandbox,
                    collaborationMode=self._thread.switch_mode(is_planning=record.is_planning),
                )
                self._turn = None
                given = await replies.after_turn(turn.plan) if ending.status is Status.COMPLETED else []
        finally:
            await replies.withdraw()
        return ending

    async def steer(self, message: UserMessage) -> None:
        if self._turn:
            await self._call("turn/steer", expectedTurnId=self._turn.id, input=_input(message))

    async def compact(self, focus: str | None, record: Recorder) -> Ending:
        self._turn = CodexTurn(self.channel, record, self._thread, Replies(record, self.steer))
        return await self._turn.follow("thread/compact/start")

    async def abort(self) -> None:
        """This leaves a command running, which ends with the process."""
        if self._turn:
            await self._turn.has_started.wait()
            with suppress(AgentError):  # it has just ended
                await self._call("turn/interrupt", turnId=self._turn.id)

    async def locate(self) -> Position:
        page = await self._call("thread/turns/list", limit=1, itemsView="notLoaded")
        newest = as_objects(page.get("data"))
        return replace(self._thread.position, mark=as_text(newest[0].get("id")) if newest else None)

    async def recover(self, position: Position) -> Position:
        """Load the thread: only then does it show the turn in which Codex died as over."""
        return await self.open(position)

    async def fork(self, position: Position) -> Position:
        """Codex will not fork through a turn that it died in, and will fork before the next."""
        await self._start(copied=position.session)
        await self._load(
            "thread/fork",
            threadId=position.session,
            beforeTurnId=await self._turn_after(position),
            excludeTurns=True,
            deferGoalContinuation=True,
        )
        copy = await self.locate()
        if copy.mark != position.mark or copy.session == position.session:
            message = "Codex's copy of the conversation does not end where it should."
            raise AgentError(message, code="fork_failed")
        return copy

    async def _call(self, method: str, **params: object) -> JsonObject:
        """Call a method on the thread that is loaded."""
        return await call(self.channel, method, threadId=self._thread.position.session, **params)

    async def _turn_after(self, position: Position) -> str | None:
        async for _ in self._indexing(position.session):
            later, cursor = None, None
            while True:
                params = {"threadId": position.session, "cursor": cursor, "itemsView": "notLoaded"}
                page = await call(self.channel, "thread/turns/list", **params)
                for turn in as_objects(page.get("data")):
                    if turn.get("id") == position.mark:
                        return later
                    later = as_text(turn.get("id"))
                if not (cursor := page.get("nextCursor")):
                    break
        raise ConversationLost("Codex's conversation no longer holds this turn.")

    async def _indexing(self, thread: str) -> AsyncIterator[None]:
        """Yields at once, and again each time that Codex has indexed more of a thread.

        It lists turns from an index, and a sandbox has one of its own. A fork that is not stored fills that.
        """
        yield
        for each in await asyncio.to_thread(sandbox.lineage, self.launch, thread):
            cwd = str(self.launch.workspace)
            await call(self.channel, "thread/fork", threadId=each, cwd=cwd, ephemeral=True, excludeTurns=True)
            yield

    async def _start(self, resumed: str | None = None, copied: str | None = None) -> None:
        await self.start("app-server", needs=partial(sandbox.needs, self.launch, resumed, copied))
        client = {"name": "respool", "title": "Respool", "version": __version__}
        await call(self.channel, "initialize", clientInfo=client, capabilities={"experimentalApi": True})
        await self.channel.program.send({"method": "initialized"})

    async def _require_login(self) -> None:
        """Without one, Codex would try its provider again and again."""
        state = await call(self.channel, "account/read")
        if state.get("requiresOpenaiAuth") and not state.get("account"):
            raise AgentError("Codex is not logged in. Run `codex login`.", code="agent_not_logged_in")

    async def _load(self, method: str, **params: object) -> Position:
        """Load a thread, with the policy that brings every command and patch to us.

        A copy keeps the policy that it had, since its user may resume it in Codex itself.
        """
        loaded = await call(
            self.channel,
            method,
            cwd=str(self.launch.workspace),
            model=self.launch.model,
            developerInstructions=self.launch.instructions,
            **(
                {}
                if method == "thread/fork"
                else {"approvalPolicy": "untrusted", "approvalsReviewer": "user"}
            ),
            **params,
        )
        thread = as_object(loaded.get("thread"))
        position = Position(as_text(thread.get("id")), None, as_text(thread.get("path")) or None)
        self._thread = Thread(position, {position.session: as_text(loaded.get("model")) or "codex"})
        self._thread.effort = as_text(loaded.get("reasoningEffort")) or None
        self._thread.is_planning = as_object(loaded.get("collaborationMode")).get("mode") == "plan"
        if self.launch.sandbox:
            self._sandbox = sandbox.policy(is_offline=self.launch.sandbox.is_offline)
        elif as_object(loaded.get("sandbox")).get("type") == "readOnly":
            self._sandbox = await self._writable_sandbox()
        return position

    async def _writable_sandbox(self) -> JsonObject | None:
        """The sandbox of a trusted project, unless its user chose one. In any other, an approved write may fail.

        It goes with each turn, which leaves Codex's list of trusted projects as it is.
        """
        read = await call(self.channel, "config/read", cwd=str(self.launch.workspace))
        config = as_object(read.get("config"))
        if config.get("sandbox_mode") or config.get("default_permissions"):
            return None
        own = as_object(config.get("sandbox_workspace_write"))
        return {
            "type": "workspaceWrite",
            "writableRoots": own.get("writable_roots") or [],
            "networkAccess": bool(own.get("network_access")),
            "excludeSlashTmp": bool(own.get("exclude_slash_tmp")),
            "excludeTmpdirEnvVar": bool(own.get("exclude_tmpdir_env_var")),
        }


def _input(message: UserMessage) -> list[JsonObject]:
    return [
        {"type": "image", "url": url_of(part)}
        if isinstance(part, Image)
        else {"type": "text", "text": part.text}
        for part in message.parts
    ]
