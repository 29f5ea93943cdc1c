"""The routes of chat bridges, with what they answer. They take the server's token, or that bridge's own key."""

from __future__ import annotations  # or each `Page[...]` would make a class on import

from collections.abc import Mapping
from typing import Any, Literal

from respool.client.calls import ApiCall, after_last, api, given, route
from respool.client.results import Page, Result

ChatKind = Literal["direct", "group"]


class Address(Result):
    """A chat or a thread in it. `reply_to` is the message that is being answered."""

    bridge: str
    kind: ChatKind
    chat: str
    thread: str | None = None
    reply_to: str | None = None


class Delivery(Result):
    """A run's answer that a chat waits for or, without a run, a notice with its `text`."""

    id: int
    to: Address
    run_id: str | None
    session_id: str | None
    text: str | None
    state: Any
    created_at: int


class DeliveryError(Result):
    code: str
    message: str | None


class DeliveryDetails(Delivery):
    """A delivery with its run's `status`, and that run's last words as `text`. A notice is `completed`."""

    status: str
    error: DeliveryError | None


class EndedDelivery(Result):
    id: int


class KnownChat(Result):
    bridge: str
    kind: ChatKind
    chat: str
    thread: str | None
    last_message_id: str
    updated_at: int


class ChatMessage(Result):
    """Whether a message had been `taken` before the call, and the run that it made."""

    taken: bool
    run_id: str | None


class Pairing(Result):
    """A sender who is `pending` with a `code`, or `paired`. The code `is_new` if this call made it."""

    bridge: str
    sender: str
    name: str
    status: str
    code: str | None
    is_new: bool
    created_at: int
    expires_at: int | None
    paired_at: int | None


class BridgeKey(Result):
    """A bridge's key with its new secret. `kept` are the grants in which the operator's choice stayed."""

    name: str
    secret: str
    kept: list[str]


class BridgeLease(Result):
    expires_at: int


class ChatRoutes:
    """The calls that a bridge makes, and those with which an operator lets senders in."""

    @route
    def issue_bridge_key(self, bridge: str, holder: str, grants: Mapping[str, Any]) -> ApiCall[BridgeKey]:
        """Take a bridge's lease, and make its key or give that a new secret. It needs the server's token."""
        return ApiCall("PUT", api("bridges", bridge, "key"), BridgeKey, body={"holder": holder, **grants})

    @route
    def renew_bridge_lease(
        self, bridge: str, holder: str, *, bot: str | None = None, wait: bool = False
    ) -> ApiCall[BridgeLease]:
        """Take or keep the right to run a bridge. `wait` holds for 20 seconds, and leaving meanwhile gives it up."""
        body = given(holder=holder, bot=bot, wait=wait)
        return ApiCall("PUT", api("bridges", bridge, "lease"), BridgeLease, body=body)

    @route
    def list_deliveries(
        self, bridge: str, *, after: int | None = None, limit: int | None = None, wait: bool = False
    ) -> ApiCall[Page[Delivery]]:
        """Those that have not been ended, oldest first. `wait` holds for up to 25 seconds if there are none."""
        query = given(bridge=bridge, after=after, limit=limit, wait=wait)
        return ApiCall("GET", api("deliveries"), Page[Delivery], query, turn_page=after_last)

    @route
    def get_delivery(self, delivery_id: int, *, wait: bool = False) -> ApiCall[DeliveryDetails]:
        """`wait` holds until its run has ended, for up to 25 seconds. Once that is resumed, `run_id` is the new one."""
        return ApiCall("GET", api("deliveries", delivery_id), DeliveryDetails, {"wait": wait})

    @route
    def save_delivery(self, delivery_id: int, state: Any) -> ApiCall[DeliveryDetails]:
        """Keep any JSON of up to 64 KiB with a delivery. It is for ids: erasing does not look into it."""
        return ApiCall("PATCH", api("deliveries", delivery_id), DeliveryDetails, body={"state": state})

    @route
    def end_delivery(self, delivery_id: int) -> ApiCall[EndedDelivery]:
        """It is no error if it has ended already."""
        return ApiCall("DELETE", api("deliveries", delivery_id), EndedDelivery)

    @route
    def list_chats(self, bridge: str, *, limit: int | None = None) -> ApiCall[Page[KnownChat]]:
        """The chats and threads that have spoken, the latest first."""
        return ApiCall("GET", api("chats"), Page[KnownChat], given(bridge=bridge, limit=limit))

    @route
    def get_chat_message(self, bridge: str, chat: str, message: str) -> ApiCall[ChatMessage]:
        """Whether a message has been taken, as a run or as a command."""
        query = {"bridge": bridge, "chat": chat, "message": message}
        return ApiCall("GET", api("chats", "messages"), ChatMessage, query)

    @route
    def take_chat_message(
        self, bridge: str, kind: ChatKind, chat: str, message: str, *, thread: str | None = None
    ) -> ApiCall[ChatMessage]:
        """Note a message that makes no run, such as a command. It becomes its chat's last."""
        body = given(bridge=bridge, kind=kind, chat=chat, thread=thread, message=message)
        return ApiCall("PUT", api("chats", "messages"), ChatMessage, body=body)

    @route
    def request_pairing(self, bridge: str, sender: str, name: str = "") -> ApiCall[Pairing]:
        """A sender's standing. A stranger gets a code, or `too_many_pairings` while 50 others wait."""
        body = {"bridge": bridge, "sender": sender, "name": name}
        return ApiCall("POST", api("pairings"), Pairing, body=body)

    @route
    def list_pairings(self, bridge: str | None = None) -> ApiCall[Page[Pairing]]:
        """The senders who wait and those who are paired. A bridge's key must name its bridge."""
        return ApiCall("GET", api("pairings"), Page[Pairing], given(bridge=bridge))

    @route
    def confirm_pairing(self, code: str) -> ApiCall[Pairing]:
        """Let in the sender who has this code. It needs the server's token."""
        return ApiCall("POST", api("pairings", "confirm"), Pairing, body={"code": code})

    @route
    def unpair(self, bridge: str, sender: str) -> ApiCall[Pairing]:
        """Remove a paired sender, or refuse one who waits. It needs the server's token."""
        return ApiCall("DELETE", api("pairings", bridge, sender), Pairing)
