"""The messages that show one delivery, and the record from which a restarted bridge goes on in the same ones."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress

from pydantic import BaseModel

from respool.bridges.chat.approvals import Request
from respool.bridges.chat.platform import Chat, MessageGone, PlatformError, TokenRefused
from respool.bridges.chat.poster import Poster
from respool.bridges.chat.server import Server
from respool.bridges.chat.transcript import paragraphs
from respool.client import ApiError
from respool.client.chat_routes import Address, Delivery

# How long a bridge that is told to end waits for a message to be posted and recorded.
_GRACE_SECONDS = 3
# No platform lets a message be empty.
_EMPTIED = "…"


class Asked(BaseModel):
    """A message with an approval's buttons."""

    message_id: str
    plan: str | None


class Record(BaseModel):
    """What the server keeps with a delivery. It holds only ids, so there is no text for an erasure to miss."""

    message_ids: list[str] = []
    # The last step that stands above an approval. The answer goes on below that.
    after_step: int = 0
    asked: dict[str, Asked] = {}
    interrupted_runs: list[str] = []
    sent: int = 0


class Post:
    """A text that grows in place, over as many messages as it takes."""

    def __init__(self, server: Server, poster: Poster, delivery: Delivery, *, is_inherited: bool) -> None:
        self.chat = chat_at(delivery.to)
        self.record = Record.model_validate(delivery.state or {})
        self._server, self._poster, self._delivery = server, poster, delivery
        # Each message's text, as far as we know it.
        self._shown: dict[str, str] = {}
        # An earlier bridge may have posted the next message. A platform that knows it by its nonce keeps its text.
        self._may_repeat = is_inherited
        self._saving = asyncio.Lock()

    async def show(self, markdown: str, *, is_final: bool = True) -> None:
        """A deleted message is posted anew. So is one that can no longer be edited, but only with its final text."""
        pieces, ids = await self._poster.pieces(markdown), self.record.message_ids
        for index, piece in enumerate(pieces + [_EMPTIED] * (len(ids) - len(pieces))):
            if index == len(ids):
                await _gracefully(self._place(index, piece))
            refusal = await self._edit(ids[index], piece)
            if refusal and index < len(pieces) and (is_final or isinstance(refusal, MessageGone)):
                await _gracefully(self._place(index, piece))

    async def ask(self, call_id: str, plan: str | None, request: Request, *, after_step: int) -> None:
        async def send() -> None:
            name = self._name(f"{call_id} {plan}")
            sent = await self._poster.send(self.chat, request.pieces, name, buttons=request.buttons)
            self.remember(sent, request)
            self.record.asked[call_id] = Asked(message_id=sent, plan=plan)
            self.record.message_ids, self.record.after_step = [], after_step
            await self._count_and_save()

        await _gracefully(send())

    def remember(self, message_id: str, request: Request) -> None:
        self._shown[message_id] = request.pieces[-1]

    async def stop_asking(self, call_id: str, outcome: str) -> None:
        """Put the outcome in the place of an approval's buttons."""
        message_id = self.record.asked[call_id].message_id
        both = paragraphs(self._shown.get(message_id, ""), outcome)
        await self._edit(message_id, both if self._poster.platform.fits(both) else outcome)
        del self.record.asked[call_id]
        await self.save()

    async def save(self) -> None:
        async with self._saving:
            await self._server.call(
                lambda client: client.save_delivery(self._delivery.id, self.record.model_dump())
            )

    async def _place(self, index: int, piece: str) -> None:
        """A crash between these two steps is what can double a message, so nothing else lies between them."""
        reply_to = None if self.record.sent else self._delivery.to.reply_to
        sent = await self._poster.send(self.chat, [piece], self._name("text"), reply_to=reply_to)
        self.record.message_ids[index : index + 1] = [sent]
        if not self._may_repeat:
            self._shown[sent] = piece
        await self._count_and_save()

    async def _count_and_save(self) -> None:
        self._may_repeat = False
        self.record.sent += 1
        await self.save()

    async def _edit(self, message_id: str, piece: str) -> PlatformError | None:
        """Returns why the platform refused, if it did."""
        if self._shown.get(message_id) != piece:
            try:
                await self._poster.edit(self.chat, message_id, piece)
            except TokenRefused:
                raise
            except PlatformError as refusal:
                return refusal
            self._shown[message_id] = piece
        return None

    def _name(self, what: str) -> str:
        return f"{self._delivery.id} {self._delivery.created_at} {self.record.sent} {what}"


def chat_at(address: Address) -> Chat:
    return Chat(address.kind, address.chat, address.thread)


async def _gracefully(work: Coroutine[object, object, None]) -> None:
    """Give `work` a moment to finish if we are cancelled."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        # Its failure must not take the place of the cancellation. The delivery stays for the next bridge.
        with suppress(TimeoutError, PlatformError, ApiError):
            await asyncio.wait_for(task, _GRACE_SECONDS)
        raise
