"""Presses of buttons. The server decides whether one still counts, so each works once, whoever else answers."""

from dataclasses import dataclass

from respool.bridges.chat import undo
from respool.bridges.chat.approvals import Choice
from respool.bridges.chat.outbox import Outbox
from respool.bridges.chat.platform import Press
from respool.bridges.chat.poster import Poster
from respool.bridges.chat.routing import Router
from respool.bridges.chat.senders import ONLY_LISTED, Senders, Standing
from respool.bridges.chat.server import Server
from respool.client import ApiError, AsyncClient

_CLOSED = "This no longer waits for an answer."
_CHANGED = "Something has changed since this was shown, so nothing was done. It is shown afresh."


@dataclass(frozen=True, slots=True)
class Presses:
    """Acts on a press, and returns what to tell its sender."""

    server: Server
    poster: Poster
    router: Router
    senders: Senders
    outbox: Outbox

    async def act_on(self, press: Press) -> str:
        standing = await self.senders.standing(press.sender)
        choice, confirmation = Choice.parse(press.data), undo.Confirmation.parse(press.data)
        try:
            if choice and standing >= Standing.PAIRED:
                return await self.server.call(lambda client: self._answer(client, press, choice, standing))
            if standing < Standing.LISTED:
                return ONLY_LISTED
            return await self._undo(press, confirmation) if confirmation else "This button does nothing now."
        except ApiError as error:
            return error.message

    async def _answer(self, client: AsyncClient, press: Press, choice: Choice, standing: Standing) -> str:
        # A changed client can send any data, such as that of another chat's button.
        if not await self.outbox.shows(client, press.chat, choice.run_id):
            return _CLOSED
        try:
            approval = await choice.pending(client)
            if approval is None:
                return _CLOSED
            # To answer a question is to talk: it lets no tool run.
            if standing < Standing.LISTED and approval.kind != "question":
                return ONLY_LISTED
            if not choice.is_stale(approval):
                outcome = choice.outcome(approval)
                with self.outbox.answering(
                    press.chat, approval.call_id, f"{outcome} by {press.sender.name}."
                ):
                    await choice.send(client, approval)
                return f"{outcome}."
        except ApiError as error:
            if error.code != "plan_changed":
                if error.status in (404, 409) and error.code != "no_workspace":
                    return _CLOSED
                raise
        self.outbox.ask_afresh(press.chat)
        return _CHANGED

    async def _undo(self, press: Press, confirmation: undo.Confirmation) -> str:
        chat, key = press.chat, f"undo {self.router.key_of(press.chat)} {press.message_id}"
        session = await self.server.call(lambda client: self.router.find(client, chat))
        if session is None:
            return "This chat's session is gone, so nothing was done."
        try:
            outcome, is_repeat = await self.server.call(
                lambda client: confirmation.carry_out(client, session.id, key)
            )
        except ApiError as error:
            if error.code != "plan_changed":
                raise
            self._replace(press, "This preview is out of date.")
            text, buttons = await undo.preview(self.server, self.poster, session.id)
            pieces = await self.poster.pieces(text)
            name = f"{press.message_id} {text}"
            self.poster.in_background(chat, lambda: self.poster.send(chat, pieces, name, buttons=buttons))
            return _CHANGED
        self._replace(press, (await self.poster.pieces(outcome))[0])
        return "This button has been used already." if is_repeat else "Undone."

    def _replace(self, press: Press, markdown: str) -> None:
        self.poster.in_background(
            press.chat, lambda: self.poster.edit(press.chat, press.message_id, markdown)
        )
