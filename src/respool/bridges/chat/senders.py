"""Who is let in: senders who are listed in the config, and those whom the operator has paired."""

import time
from collections.abc import Collection
from enum import IntEnum

from respool.bridges.chat.platform import Message, Sender
from respool.bridges.chat.poster import Poster
from respool.bridges.chat.server import Server
from respool.client import ApiError

_REPEAT_SECONDS = 10 * 60

ONLY_LISTED = "Only a person who is listed in the bridge's config can approve or confirm."


class Standing(IntEnum):
    STRANGER = 0
    PAIRED = 1  # may talk
    LISTED = 2  # may also approve and confirm


class Senders:
    """Asks the server about each sender who is not listed, so that unpairing counts at once."""

    def __init__(self, name: str, allow: Collection[str], server: Server, poster: Poster) -> None:
        self._name, self._allow, self._server, self._poster = name, allow, server, poster
        # When each code was last shown. The server bounds how many there are.
        self._shown_at: dict[str, float] = {}

    async def standing(self, sender: Sender) -> Standing:
        if sender.id in self._allow:
            return Standing.LISTED
        pairings = await self._server.call(lambda client: client.list_pairings(self._name))
        is_paired = any(each.sender == sender.id and each.status == "paired" for each in pairings.data)
        return Standing.PAIRED if is_paired else Standing.STRANGER

    async def let_in(self) -> dict[str, float]:
        """Everyone who may talk, and since when: the listed, and then the paired, the latest first."""
        pairings = await self._server.call(lambda client: client.list_pairings(self._name))
        paired = {each.sender: each.paired_at for each in reversed(pairings.data) if each.paired_at}
        listed = dict.fromkeys(self._allow, 0.0)
        return listed | {sender: at for sender, at in paired.items() if sender not in listed}

    async def offer_pairing(self, message: Message) -> None:
        """Give a stranger their code, unless they were just shown it, or too many others wait."""
        sender = message.sender
        try:
            pairing = await self._server.call(
                lambda client: client.request_pairing(self._name, sender.id, sender.name)
            )
        except ApiError as error:
            if error.code == "too_many_pairings":
                return
            raise
        now = time.monotonic()
        self._shown_at = {code: at for code, at in self._shown_at.items() if now - at < _REPEAT_SECONDS}
        if pairing.code and pairing.code not in self._shown_at:
            self._shown_at[pairing.code] = now
            text = (
                "I do not know you yet, so your message was not read. Whoever runs me can let you in "
                f"with `respool bridge pair {pairing.code}`, or by listing your id, `{sender.id}`."
            )
            self._poster.reply(message, text)
