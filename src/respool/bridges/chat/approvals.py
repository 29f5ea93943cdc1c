"""What a run waits for, as a message with buttons, and what a press of one does.

A button names its run, its call and its plan, so it needs nothing that a restart would lose.
"""

import unicodedata
from dataclasses import dataclass

from respool.bridges.chat.markup.quoting import fenced, literal
from respool.bridges.chat.platform import Button
from respool.bridges.chat.poster import Poster, fingerprint
from respool.bridges.chat.transcript import paragraphs
from respool.client import AsyncClient
from respool.client.results import Approval, ProposedFile
from respool.text import one_line

KIND = "a"
_ALLOW, _ALWAYS, _DENY = "y", "Y", "n"
# Telegram puts no more in a row.
_MAX_CHOICES = 7


@dataclass(frozen=True, slots=True)
class Request:
    """The messages that put an approval to a chat. The last gets the buttons."""

    pieces: list[str]
    buttons: list[Button]


@dataclass(frozen=True, slots=True)
class Choice:
    """What a button stands for. `verb` may be the index of one of a question's choices."""

    verb: str
    run_id: str
    call: str
    plan: str

    @classmethod
    def of(cls, verb: str, run_id: str, approval: Approval) -> "Choice":
        return cls(verb, run_id, fingerprint(approval.call_id, 8), fingerprint(approval.plan or "", 20))

    @classmethod
    def parse(cls, data: str) -> "Choice | None":
        kind, *fields = data.split(":")
        return cls(*fields) if kind == KIND and len(fields) == 4 else None

    @property
    def data(self) -> str:
        return ":".join([KIND, self.verb, self.run_id, self.call, self.plan])

    async def pending(self, client: AsyncClient) -> Approval | None:
        """The approval as it stands now, if it still waits."""
        for each in (await client.get_run(self.run_id)).pending_approvals:
            if fingerprint(each.call_id, 8) == self.call:
                return await client.get_approval(self.run_id, each.call_id)
        return None

    def is_stale(self, approval: Approval) -> bool:
        """A denial does no harm, whatever has changed."""
        return self.verb != _DENY and self != Choice.of(self.verb, self.run_id, approval)

    def outcome(self, approval: Approval) -> str:
        if answer := self._answer(approval):
            return f"Answered “{one_line(answer, 100)}”"
        return {_ALLOW: "Allowed", _ALWAYS: "Always allowed"}.get(self.verb, "Denied")

    async def send(self, client: AsyncClient, approval: Approval) -> None:
        answer = self._answer(approval)
        await client.answer_approval(
            self.run_id,
            approval.call_id,
            "allow" if answer or self.verb in (_ALLOW, _ALWAYS) else "deny",
            result=answer,
            always=self.verb == _ALWAYS,
            plan=approval.plan,
        )

    def _answer(self, approval: Approval) -> str | None:
        return {str(index): choice for index, choice in enumerate(approval.choices)}.get(self.verb)


async def request_for(poster: Poster, run_id: str, approval: Approval) -> Request:
    """What cannot be shown whole can only be denied."""
    labels = _labels(approval)
    pieces = await poster.preview_pieces(_text(approval))
    if pieces is None:
        what = literal(one_line(approval.name, 80)) if approval.kind == "tool" else f"The {approval.kind}"
        advice = f"Read and answer it in Respool's page, or with `respool approve {run_id}`."
        pieces = await poster.pieces(f"{what} needs an answer, and is too long to show here. {advice}")
        labels = {_DENY: labels[_DENY]}
    return Request(
        pieces, [Button(label, Choice.of(verb, run_id, approval).data) for verb, label in labels.items()]
    )


def _labels(approval: Approval) -> dict[str, str]:
    if approval.kind == "question":
        choices = enumerate(approval.choices[:_MAX_CHOICES])
        return {str(index): one_line(f"{index + 1}. {text}", 40) for index, text in choices} | {_DENY: "Skip"}
    if approval.kind == "plan":
        return {_ALLOW: "Go ahead", _DENY: "Keep planning"}
    always = {_ALWAYS: "Always"} if approval.always_allows else {}
    return {_ALLOW: "Allow", **always, _DENY: "Deny"}


def _text(approval: Approval) -> str:
    text = approval.text or approval.arguments
    if approval.kind == "question":
        choices = (
            f"{number}. {literal(one_line(each, 1000))}" for number, each in enumerate(approval.choices, 1)
        )
        return paragraphs(literal(text), "\n".join(choices), "*Your next message is the answer.*")
    if approval.kind == "plan":
        return paragraphs("**The plan**", text)
    where = " OUTSIDE THE SANDBOX" if approval.leaves_sandbox else ""
    shown = [f"**Allow {literal(one_line(approval.name, 80))}{where}?**", literal(approval.text or "")]
    shown += map(_change, approval.files)
    if approval.command:
        shown.append(exactly(approval.command, "sh"))
    elif not approval.files or any(file.patch is None for file in approval.files):
        shown.append(exactly(approval.arguments, "json"))
    shown += (literal(f"Always allows {each}, in this session.") for each in approval.always_allows)
    return paragraphs(*shown)


def _change(file: ProposedFile) -> str:
    heading = literal(f"{_visible(file.path)} ({file.status}) {file.note or ''}")
    return paragraphs(heading, exactly(file.patch, "diff") if file.patch else "")


def exactly(code: str, language: str = "") -> str:
    """A code block in which no character can hide, or reorder the others."""
    return fenced(_visible(code), language)


def _visible(text: str) -> str:
    def is_hidden(character: str) -> bool:
        return character not in "\n\t" and unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp")

    return text.translate({ord(each): ascii(each)[1:-1] for each in set(text) if is_hidden(each)})
