"""The slash commands that Respool adds to any agent. Those that rewind show what they would do, and ask."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from acp import schema

from respool.bridges.acp import tool_calls
from respool.bridges.acp.editor import Editor, fenced, new_id, option, text_content
from respool.bridges.link import ServerLink
from respool.client import ApiError, git_wording, going_back, wording
from respool.client.going_back import Destination, Preview, Undoing
from respool.client.results import MovedFile, Rewind
from respool.errors import InvalidRequest
from respool.text import counted, one_line

_LISTED_TURNS = 20
_CANCEL = option("cancel", "Cancel", "reject_once")
# What each way of agreeing changes in the rewind's options.
_CHOICES: dict[str, dict[str, str]] = {
    "rewind": {},
    "git": {"git": "restore"},
    "conversation": {"scope": "conversation"},
    "files": {"scope": "files"},
}


class Commands:
    """One session's commands."""

    def __init__(self, link: ServerLink, editor: Editor, session_id: str, folder: str) -> None:
        # Where commands have taken the session, until the event of each has come.
        self.expected_rewinds: list[str] = []
        self._undoing = Undoing()
        self._link, self._editor, self._session_id, self._folder = link, editor, session_id, folder
        # A command's name, its function, its argument and what it does.
        self._table: dict[str, tuple[Callable[[str], Awaitable[None]], str, str]] = {
            "undo": (self._undo, "", "Take back the last turn, with its changes to files"),
            "redo": (self._redo, "", "Bring back what /undo or /rewind took"),
            "rewind": (self._rewind, "a turn's number, or nothing for a list", "Go back to before any turn"),
            "fork": (self._fork, "another agent", "Copy this session into a new one"),
            "compact": (self._compact, "what the summary must keep", "Merge older turns into a summary"),
            "model": (self._model, "a model's name", "Show or change the model"),
        }

    def available(self) -> list[schema.AvailableCommand]:
        return [
            schema.AvailableCommand.model_validate(
                {"name": name, "description": description, "input": {"hint": hint} if hint else None}
            )
            for name, (_, hint, description) in self._table.items()
        ]

    def find(self, text: str) -> Callable[[], Awaitable[None]] | None:
        """None for a message, and for a command that is the agent's own."""
        found = re.fullmatch(r"/(\w+)(?:\s+(.*))?", text, re.DOTALL)
        if not found or found[1].lower() not in self._table:
            return None
        name, argument = found[1].lower(), found[2] or ""
        function, hint, _ = self._table[name]
        if argument and not hint:
            raise InvalidRequest(f"/{name} takes nothing after it. /rewind goes back to before any turn.")
        return partial(function, argument)

    async def _undo(self, _: str) -> None:
        await self._go(await self._link.call(lambda c: self._undoing.destination(c, self._session_id)))

    async def _redo(self, _: str) -> None:
        await self._go(await self._link.call(lambda c: going_back.for_redo(c, self._session_id)))

    async def _rewind(self, choice: str) -> None:
        if choice:
            await self._go(
                await self._link.call(lambda c: going_back.for_rewind(c, self._session_id, choice))
            )
            return
        turns = await self._link.call(lambda client: going_back.turns_to_choose(client, self._session_id))
        lines = [f"{number:>3}  {one_line(turn.prompt, 100)}" for number, turn in enumerate(turns, 1)]
        listing = fenced("\n".join(lines[-_LISTED_TURNS:]))
        await self._editor.say(f"{listing}\n\n`/rewind NUMBER` goes back to before that turn.")

    async def _fork(self, agent: str) -> None:
        key = new_id()
        made = await self._link.call(
            lambda c: c.fork(self._session_id, agent=agent or None, idempotency_key=key)
        )
        await self._editor.say(
            f"Made the fork `{made.id}`, which works in the same folder. This thread stays as it is. "
            f"Open the fork from the editor's history, or with `respool chat --session {made.id}`."
        )

    async def _compact(self, focus: str) -> None:
        done = await self._link.call(lambda client: client.compact(self._session_id, focus=focus or None))
        await self._editor.say(wording.describe_compaction(done))

    async def _model(self, name: str) -> None:
        if name:
            await self._link.call(lambda client: client.update_session(self._session_id, model=name))
        session = await self._link.call(lambda client: client.get_session(self._session_id))
        await self._editor.say(f"The model is {session.model}." if session.model else "The agent chooses it.")

    async def _go(self, to: Destination) -> None:
        """Begin again whenever the preview has gone stale."""
        while True:
            try:
                return await self._attempt(to)
            except ApiError as error:
                if error.code != "plan_changed":
                    raise
                await self._editor.say(f"{error.message} This is how it stands now:")

    async def _attempt(self, to: Destination) -> None:
        def rewind(**options: Any) -> Rewind:
            return self._link.connect().rewind(self._session_id, to.checkpoint_id, **options)

        agreed = await self._agreed(await asyncio.to_thread(Preview, rewind, scope=to.scope), to)
        if agreed is None:
            await self._editor.say("Nothing was changed.")
            return
        self.expected_rewinds.append(to.checkpoint_id)
        try:
            done, scope = await asyncio.to_thread(agreed.carry_out), agreed.options["scope"]
        except ApiError:
            with suppress(ValueError):  # its event may have come, and only the answer was lost
                self.expected_rewinds.remove(to.checkpoint_id)
            raise
        self._undoing.note(to, done)
        sentences = wording.rewind_outcome(done, scope)
        if to.command != "redo":
            sentences.append("`/redo` brings it back.")
        await self._editor.say(" ".join(sentences))

    async def _agreed(self, preview: Preview[Rewind], to: Destination) -> Preview[Rewind] | None:
        """Show a rewind, and ask about its scope, git and conflicts. None if the user does not want it."""
        plan = preview.result
        title = f"{to.command.capitalize()}: {wording.SCOPE_LABELS[to.scope]}"
        options = [option("rewind", to.command.capitalize())]
        if elsewhere := git_wording.left_elsewhere(plan):
            restoring = (await asyncio.to_thread(preview.with_options, git="restore")).result
            if not any(map(git_wording.is_about_git, restoring.conflicts)):
                options.append(option("git", f"Take git back too, to {git_wording.destinations(elsewhere)}"))
        if to.scope == "both" and (plan.files or plan.conflicts):
            options += [option("conversation", "Only the conversation"), option("files", "Only the files")]
        chosen = await self._editor.confirm(title, "edit", self._shown(plan), [*options, _CANCEL])
        if chosen is None:
            return None
        preview = await asyncio.to_thread(preview.with_options, **_CHOICES[chosen])
        return await self._with_conflicts_settled(preview) if preview.result.conflicts else preview

    async def _with_conflicts_settled(self, preview: Preview[Rewind]) -> Preview[Rewind] | None:
        overwriting = await asyncio.to_thread(preview.with_options, on_conflict="overwrite")
        conflicting = {conflict.path for conflict in preview.result.conflicts}
        losses = [file for file in overwriting.result.files if file.path in conflicting]
        content = [
            text_content(fenced("\n".join(wording.conflict_lines(preview.result)))),
            *self._diffs(losses),
        ]
        # A client that allows everything takes the first, and must not overwrite anybody's work with it.
        options = [option("skip", "Skip those files"), option("overwrite", "Overwrite them"), _CANCEL]
        title = f"{counted(len(conflicting), 'conflict')}. Overwriting would do this"
        chosen = await self._editor.confirm(title, "edit", content, options)
        if chosen == "skip":
            return await asyncio.to_thread(preview.with_options, on_conflict="skip")
        return overwriting if chosen else None

    def _shown(self, plan: Rewind) -> list[Any]:
        conflicting = {conflict.path for conflict in plan.conflicts}
        files = [file for file in plan.files if file.path not in conflicting]
        lines = wording.rewind_lines(plan)
        return [text_content(fenced("\n".join(lines) or "No file changes.")), *self._diffs(files)]

    def _diffs(self, files: list[MovedFile]) -> list[tool_calls.Diff]:
        diffs = []
        for file in files:
            path, patch = tool_calls.absolute(self._folder, file.path), file.readable_patch or file.patch
            diffs += tool_calls.diffs_of(path, patch or "", is_new=file.action == "create")
        return diffs
