"""/undo: a preview of taking back the last turn, with a button that does just what it shows."""

from dataclasses import dataclass
from functools import partial

from respool.bridges.chat.approvals import exactly
from respool.bridges.chat.markup.quoting import literal
from respool.bridges.chat.platform import Button
from respool.bridges.chat.poster import Poster
from respool.bridges.chat.server import Server
from respool.bridges.chat.transcript import paragraphs
from respool.client import AsyncClient, going_back, wording

KIND = "u"


@dataclass(frozen=True, slots=True)
class Confirmation:
    """What the button stands for. Files that someone else has changed are skipped, and never overwritten."""

    checkpoint_id: str
    plan: str

    @classmethod
    def parse(cls, data: str) -> "Confirmation | None":
        kind, *fields = data.split(":")
        return cls(*fields) if kind == KIND and len(fields) == 2 else None

    @property
    def data(self) -> str:
        return ":".join([KIND, self.checkpoint_id, self.plan])

    async def carry_out(self, client: AsyncClient, session_id: str, key: str) -> tuple[str, bool]:
        """Returns what happened in words, and whether that was before: a repeat of `key` does nothing."""
        rewind = partial(client.rewind, session_id, self.checkpoint_id, on_conflict="skip")
        now = await rewind(dry_run=True)
        done = await rewind(plan=self.plan, idempotency_key=key)
        return literal(" ".join(wording.rewind_outcome(done, "both"))), now.plan != self.plan


async def preview(server: Server, poster: Poster, session_id: str) -> tuple[str, list[Button]]:
    to = await server.call_in_thread(lambda client: going_back.before_last_turn(client, session_id))
    plan = await server.call(
        lambda client: client.rewind(session_id, to.checkpoint_id, on_conflict="skip", dry_run=True)
    )
    kept = (
        "The files in conflict stay as they are. Respool's page can overwrite them." if plan.conflicts else ""
    )
    lines = "\n".join(wording.rewind_lines(plan)) or "No file changes."
    text = paragraphs("**Undo the last turn?**", exactly(lines), kept)
    if await poster.preview_pieces(text) is None:
        return (
            "That would change too much to show here. Undo it in Respool's page, or with `respool rewind`.",
            [],
        )
    label = "Undo the rest" if plan.conflicts else "Undo"
    return text, [Button(label, Confirmation(to.checkpoint_id, plan.plan or "").data)]
