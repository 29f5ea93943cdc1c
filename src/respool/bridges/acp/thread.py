"""A session that is open in the editor, and its prompts."""

import asyncio
from collections.abc import Sequence

from acp import schema

from respool.bridges.acp import prompts
from respool.bridges.acp.commands import Commands
from respool.bridges.acp.editor import Editor, new_id, option, text_content
from respool.bridges.acp.options import Options
from respool.bridges.acp.transcript import Transcript
from respool.bridges.acp.watcher import Question, Watcher
from respool.bridges.link import ServerLink
from respool.bridges.parts import Part, text_part
from respool.client import Client
from respool.client.results import Entries, Run, Session
from respool.client.wording import GO_AHEAD
from respool.errors import InvalidRequest, RespoolError

_PAGE = 1000
_STOP_REASONS: dict[str | None, schema.StopReason] = {
    "max_output_tokens": "max_tokens",
    "token_limit": "max_tokens",
    "step_limit": "max_turn_requests",
    "content_filter": "refusal",
}


class Thread:
    """One session, as the editor has it. `warnings` are shown with the next prompt, when somebody is looking."""

    def __init__(self, link: ServerLink, editor: Editor, session: Session, cwd: str) -> None:
        self.warnings: list[str] = []
        self._link, self._editor, self._id = link, editor, session.id
        self._folder = session.workspace or cwd
        self._transcript = Transcript(link, editor, self._folder)
        self._commands = Commands(link, editor, session.id, self._folder)
        self.options = Options(link, editor, session, self._commands.available())
        self._watcher = Watcher(link, editor, self._transcript, self.options, self._commands, session.id)
        self._cancels = 0

    async def open(self, *, replays: bool) -> None:
        await self.options.load()
        entries = await self._link.call(lambda client: _history(client, self._id, is_whole=replays))
        if replays:
            await self._transcript.replay(entries.data)
        self._watcher.cursor = entries.cursor

    def watch(self) -> None:
        self._watcher.start()

    def close(self) -> None:
        self._cancels += 1
        self._watcher.close()

    async def cancel(self, *, only_own: bool = False) -> None:
        self._cancels += 1
        await self._watcher.stop(only_own=only_own)

    async def prompt(self, prompt: Sequence[prompts.Block]) -> schema.StopReason:
        cancels = self._cancels
        while self.warnings:
            await self._editor.say(self.warnings.pop(0))
        text = prompts.typed_text(prompt, self._folder)
        parts = await asyncio.to_thread(prompts.input_of, prompt, self._folder)
        command, question = self._commands.find(text), self._watcher.question
        if (command or question) and parts != [text_part(text)]:
            raise InvalidRequest("A command, or the answer to a question, takes no attachments.")
        own_compaction = self.options.own_compaction()
        if command and own_compaction and text.lower().startswith("/compact"):
            text = f"/{own_compaction}{text[len('/compact') :]}"
            command, question, parts = None, None, [text_part(text)]
        reason: schema.StopReason = "end_turn"
        if command:
            await command()
        elif self._cancels == cancels:
            run = await (self._answer(question, text) if question else self._send(parts))
            if run.status == "interrupted" and self._cancels == cancels:
                run = await self._offer_to_resume(run)
            if run.status == "completed" and self.options.is_planning and self._cancels == cancels:
                run = await self._review_plan(run)
            reason = await self._conclude(run)
        return reason if self._cancels == cancels else "cancelled"

    async def _send(self, parts: list[Part]) -> Run:
        key, is_planning = new_id(), self.options.is_planning
        return await self._watcher.follow(
            lambda client: client.create_run(
                self._id, parts, attended=True, planning=is_planning, idempotency_key=key
            ),
            is_typed=True,
        )

    async def _answer(self, question: Question, text: str) -> Run:
        self._watcher.question = None
        return await self._watcher.follow(
            lambda client: client.answer_approval(question.run_id, question.call_id, "allow", result=text)
        )

    async def _offer_to_resume(self, run: Run) -> Run:
        options = [option("resume", "Go on from there"), option("leave", "Leave it", "reject_once")]
        content = [text_content(run.error.message)] if run.error else []
        if not await self._editor.confirm("The turn was interrupted", "other", content, options):
            return run
        return await self._watcher.follow(lambda client: client.resume_run(run.id, attended=True))

    async def _review_plan(self, run: Run) -> Run:
        """Offer to carry out the plan that a run has ended with. Returns the run that did, or else the same."""
        if not run.planning or run.reason or run.id == self._watcher.asked_about_plan:
            return run
        options = [option("accept", "Go ahead"), option("refine", "Keep planning", "reject_once")]
        if not await self._editor.confirm("Carry out this plan?", "switch_mode", [], options):
            return run
        cancels = self._cancels
        await self.options.refresh(is_planning=False)
        if self._cancels != cancels:
            return run
        return await self._send([text_part(GO_AHEAD)])

    async def _conclude(self, run: Run) -> schema.StopReason:
        """Say why a run gave no whole answer, if it did not. A failure is the prompt's error."""
        if run.error and run.status != "stopped":
            raise RespoolError(run.error.message, code=run.error.code)
        if run.error:
            await self._editor.say(run.error.message)
        if run.held:
            await self._editor.say(
                "Your message is on hold, since what came before it did not finish. "
                "Send or withdraw it in the page, or with `/held` in `respool chat`."
            )
        is_stopped = run.status == "stopped" and not run.error
        return _STOP_REASONS.get(run.reason, "cancelled" if is_stopped else "end_turn")


def _history(client: Client, session_id: str, *, is_whole: bool) -> Entries:
    """All entries or only the last, with the cursor that they are current to."""
    entries = client.list_entries(session_id, limit=_PAGE if is_whole else 1)
    while is_whole and entries.has_more:
        older = client.list_entries(session_id, before=entries.data[0].id, limit=_PAGE)
        entries.data, entries.has_more = older.data + entries.data, older.has_more
    return entries
