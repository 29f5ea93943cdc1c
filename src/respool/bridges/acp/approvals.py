"""A run's approvals, questions and plans, as permission requests."""

from dataclasses import dataclass
from typing import Any, Literal

from acp import schema

from respool.bridges.acp import tool_calls
from respool.bridges.acp.editor import Editor, fenced, option, text_content
from respool.bridges.acp.transcript import Transcript
from respool.bridges.link import ServerLink
from respool.client import ApiError
from respool.client.results import Approval
from respool.text import one_line

_OWN_WORDS = "own_words"

Outcome = Literal["settled", "cancelled", "wants_words"]


@dataclass(frozen=True, slots=True)
class Approver:
    """Puts what a run waits for to the user, and sends their answer."""

    link: ServerLink
    editor: Editor
    transcript: Transcript

    async def settle(self, run_id: str, call_id: str) -> Outcome:
        """Ask, and ask afresh whenever the files have changed since they were shown."""
        while True:
            try:
                return await self._ask(run_id, call_id)
            except ApiError as error:
                if error.code == "plan_changed":
                    await self.editor.say("A file changed while you were asked, so nothing was allowed.")
                elif error.status == 409 and error.code != "no_workspace":
                    return "settled"  # elsewhere
                else:
                    raise

    async def _ask(self, run_id: str, call_id: str) -> Outcome:
        approval = await self.link.call(lambda client: client.get_approval(run_id, call_id))
        card = _card(approval, self.transcript.folder)
        await self.transcript.show_call(card)
        is_open_question = approval.kind == "question" and not approval.choices
        chosen = _OWN_WORDS if is_open_question else await self.editor.ask(card, _options(approval))
        if chosen is None:
            return "cancelled"
        if chosen == _OWN_WORDS:
            return "wants_words"
        await self.link.call(
            lambda client: client.answer_approval(
                run_id,
                call_id,
                "deny" if chosen == "reject" else "allow",
                result=approval.choices[int(chosen)] if chosen.isdigit() else None,
                always=chosen in ("always", "project"),
                scope="project" if chosen == "project" else None,
                plan=approval.plan,
            )
        )
        return "settled"


def _options(approval: Approval) -> list[schema.PermissionOption]:
    if approval.kind == "question":
        choices = [option(str(index), choice) for index, choice in enumerate(approval.choices)]
        others = [option(_OWN_WORDS, "Write my own answer"), option("reject", "Do not answer", "reject_once")]
        return choices + others
    if approval.kind == "plan":
        return [option("allow", "Go ahead"), option("reject", "Keep planning", "reject_once")]
    reject = option("reject", "Reject", "reject_once")
    if approval.leaves_sandbox:
        return [option("allow", "Run it outside the sandbox, this once"), reject]
    always = [
        option("always", "Always allow in this session", "allow_always"),
        option("project", "Always allow in this project", "allow_always"),
    ]
    return [option("allow", "Allow once"), *(always if approval.always_allows else []), reject]


def _card(approval: Approval, folder: str) -> schema.ToolCallUpdate:
    text = approval.text or approval.arguments
    if approval.kind != "tool":
        is_plan = approval.kind == "plan"
        return schema.ToolCallUpdate(
            tool_call_id=approval.call_id,
            title="The agent's plan" if is_plan else one_line(text, 200),
            kind="switch_mode" if is_plan else "other",
            content=[text_content(text)],
        )
    card = tool_calls.describe(approval.call_id, approval.name, approval.arguments, folder)
    if approval.leaves_sandbox:
        card.title = f"OUTSIDE THE SANDBOX: {card.title}"
    if approval.files:
        card.locations = [
            schema.ToolCallLocation(
                path=tool_calls.absolute(folder, file.path), line=tool_calls.first_line_of(file.patch or "")
            )
            for file in approval.files
        ]
    grants = [text_content(fenced(f"Always allows {each}")) for each in approval.always_allows]
    reason = [text_content(fenced(approval.text))] if approval.text else []
    card.content = [*reason, *_changes(approval, folder), *grants]
    return card


def _changes(approval: Approval, folder: str) -> list[Any]:
    """What would be run or written. The diffs are the server's, against the files as they are now."""
    content: list[Any] = []
    for file in approval.files:
        path = tool_calls.absolute(folder, file.path)
        notes = [
            *([f"It deletes {file.path}."] if file.status == "deleted" else []),
            *filter(None, [file.note]),
        ]
        content += [text_content(fenced(note)) for note in notes]
        content += tool_calls.diffs_of(path, file.patch or "", is_new=file.status == "added")
    if approval.command:
        content.append(text_content(fenced(approval.command, "sh")))
    elif not approval.files or any(file.patch is None for file in approval.files):
        content.append(text_content(fenced(approval.arguments, "json")))
    return content
