"""The slash commands. Each may be repeated after a crash without doing more than it did the first time."""

import re
from collections.abc import Awaitable, Callable
from decimal import Decimal
from functools import partial
from typing import Any

from respool.bridges.chat import undo
from respool.bridges.chat.approvals import exactly
from respool.bridges.chat.markup.quoting import literal
from respool.bridges.chat.outbox import Outbox
from respool.bridges.chat.platform import Button, Chat, Message
from respool.bridges.chat.poster import Poster
from respool.bridges.chat.routing import Router
from respool.bridges.chat.server import Server
from respool.bridges.chat.transcript import paragraphs
from respool.client import ApiError, AsyncClient, going_back, wording
from respool.client.results import FileDiff, Session
from respool.errors import InvalidRequest
from respool.text import counted, listed

Reply = tuple[str, list[Button]]

# Slack's client keeps `/stop` for itself, so `!stop` stands for it.
_COMMAND = re.compile(r"[/!](\w+)(?:\s+(.*))?", re.DOTALL)


class Commands:
    """Those that Respool adds to any agent. Any other text that starts with a slash is a message."""

    def __init__(self, server: Server, poster: Poster, router: Router, outbox: Outbox) -> None:
        self._server, self._poster, self._router, self._outbox = server, poster, router, outbox
        # A command's name, its function, its argument and what it does.
        self._table: dict[str, tuple[Callable[[Message, str], Awaitable[str | Reply]], str, str]] = {
            "stop": (self._stop, "", "Stop the run, and drop the messages that wait"),
            "new": (self._new, "", "Start a fresh session"),
            "undo": (self._undo, "", "Take back the last turn, with its changes to files"),
            "diff": (self._diff, "", "Show what the last turn changed"),
            "compact": (self._compact, "what to keep", "Merge older turns into a summary"),
            "model": (self._model, "name", "Show or change the model"),
            "usage": (self._usage, "", "Show what this session has used"),
            "help": (self._help, "", "Show this list"),
        }

    def find(self, message: Message) -> Callable[[], Awaitable[None]] | None:
        """What runs a message's command and replies to it."""
        found = _COMMAND.fullmatch(message.text.strip())
        name, argument = (found[1].lower(), found[2] or "") if found else ("", "")
        if name == "start":  # Telegram sends it when a chat is opened, perhaps with a link's payload
            name, argument = "help", ""
        return partial(self._run, message, name, argument) if name in self._table else None

    @staticmethod
    def is_stop(message: Message) -> bool:
        return message.text.strip().lower() in ("/stop", "!stop")

    async def stop_runs(self, chat: Chat) -> int:
        """Stop all that a chat's session has unfinished, the last first. Returns how many runs that were."""

        async def stop(client: AsyncClient) -> int:
            await self._outbox.resume_interrupted(client, chat)  # or else that would follow the stop
            session = await self._router.find(client, chat)
            runs = (
                [*reversed(session.queued_run_ids), *filter(None, [session.active_run_id])] if session else []
            )
            for run_id in runs:
                try:
                    await client.stop_run(run_id)
                except ApiError as error:
                    if error.status != 409:  # which means that it has just ended
                        raise
            return len(runs)

        return await self._server.call(stop)

    async def _run(self, message: Message, name: str, argument: str) -> None:
        function, hint, _ = self._table[name]
        if message.attachments or (argument and not hint):
            raise InvalidRequest(f"/{name} takes {'no file' if message.attachments else 'nothing after it'}.")
        reply = await function(message, argument)
        text, buttons = (reply, []) if isinstance(reply, str) else reply
        self._poster.reply(message, text, buttons)

    async def _session(self, message: Message) -> Session:
        return await self._server.call(lambda client: self._router.open(client, message))

    async def _last_session(self, message: Message) -> Session:
        """A timed reset that is due stays due, since it would put the last turn out of reach."""
        found = await self._server.call(lambda client: self._router.find(client, message.chat))
        return found if found and not found.archived else await self._session(message)

    async def _stop(self, message: Message, _: str) -> str:
        count = await self.stop_runs(message.chat)
        return f"Stopped {counted(count, 'run')}." if count else "Nothing is running now."

    async def _new(self, message: Message, _: str) -> str:
        await self._server.call(lambda client: self._router.start_afresh(client, message))
        return "This is a fresh session. The old one is kept."

    async def _undo(self, message: Message, _: str) -> Reply:
        session = await self._last_session(message)
        if session.active_run_id:
            raise InvalidRequest("A run is in progress. Wait for it, or /stop it first.")
        return await undo.preview(self._server, self._poster, session.id)

    async def _diff(self, message: Message, _: str) -> str:
        session = await self._last_session(message)
        turns = await self._server.call_in_thread(lambda client: going_back.past_turns(client, session.id))
        if not (turns and session.workspace):
            return "No turn has changed a file."
        diff = await self._server.call(lambda client: client.diff_run(turns[-1].run_id))
        uncovered = literal(f"Not recorded: {listed(diff.uncovered, 20)}") if diff.uncovered else ""
        text = paragraphs(*map(_file_diff, diff.data), uncovered) or "The last turn changed no file."
        if not diff.has_more and await self._poster.preview_pieces(text):
            return text
        names = literal(listed([file.path for file in diff.data], 30))
        return f"The last turn changed {names}. That is too much to show here: see Respool's page."

    async def _compact(self, message: Message, focus: str) -> str:
        session = await self._session(message)
        done = await self._server.call_apart(lambda client: client.compact(session.id, focus=focus or None))
        return literal(wording.describe_compaction(done))

    async def _model(self, message: Message, name: str) -> str:
        session = await self._session(message)
        if name and (bound := self._router.bound_model(message.chat)):
            raise InvalidRequest(f"A rule in the bridge's config binds this chat to {bound}.")
        if name:
            session = await self._server.call(lambda client: client.update_session(session.id, model=name))
        return literal(f"The model is {session.model}.") if session.model else "The agent chooses the model."

    async def _usage(self, message: Message, _: str) -> str:
        session = await self._session(message)
        total = (await self._server.call(lambda client: client.get_usage(session=session.id))).total
        read = total.input_tokens + total.cache_read_tokens + total.cache_write_tokens
        tokens = f"{read:,} tokens read and {total.output_tokens:,} written"
        lines = [f"This session: {counted(total.calls, 'call')}, {tokens}. Cost: {wording.cost_of(total)}."]
        if session.budget:
            lines.append(_budget_line(session.budget))
        return literal(" ".join(lines))

    async def _help(self, message: Message, _: str) -> str:
        lines = (
            f"- `/{name}{f' [{hint}]' if hint else ''}` {description}"
            for name, (_, hint, description) in self._table.items()
        )
        return paragraphs("Write to me, or send an image or a file.", "\n".join(lines))


def _file_diff(file: FileDiff) -> str:
    notes = [
        file.status,
        *(["binary"] if file.binary else []),
        *(["may hold secrets"] if file.secret else []),
    ]
    patch = None if file.secret else file.readable_patch or file.patch
    heading = literal(" ".join([f"{file.path} ({', '.join(notes)})", *file.notes]))
    return paragraphs(heading, exactly(patch, "diff") if patch else "")


def _budget_line(budget: dict[str, Any]) -> str:
    spent = []
    if budget["max_usd"] is not None:
        used, most = (wording.dollars(Decimal(budget[name])) for name in ("spent_usd", "max_usd"))
        spent.append(f"{used} of {most}")
    if budget["max_tokens"] is not None:
        spent.append(f"{budget['spent_tokens']:,} of {budget['max_tokens']:,} tokens")
    period = "in all" if budget["period"] == "total" else f"this {budget['period']}"
    return f"This chat's budget: {' and '.join(spent)} {period}."
