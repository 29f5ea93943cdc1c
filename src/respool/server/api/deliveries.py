"""What a bridge keeps on the server. These routes take the server's token, or that bridge's own key."""

from dataclasses import asdict
from typing import Annotated, Literal

import orjson
from fastapi import APIRouter, Path, Query, Request
from pydantic import BaseModel, Field, JsonValue

from respool.config.bridges import BridgeName
from respool.errors import InvalidRequest
from respool.history.chats import Address, ChatKind
from respool.history.runs import Status
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import Listing, run_ref, session_ref
from respool.server.http.routing import JsonRoute
from respool.server.http.streaming import while_connected
from respool.sessions.manage import deliveries
from respool.sessions.manage.deliveries import DeliveryView
from respool.store.tables.chats import Taken

router = APIRouter(prefix="/api", tags=["Chats"], route_class=JsonRoute)

MAX_STATE_BYTES = 64 * 1024

PlatformId = Annotated[str, Field(pattern=r"^[!-~]{1,200}$")]
DeliveryId = Annotated[int, Path(ge=0, lt=2**62)]


class ChatPlace(Body):
    """A chat or a thread in it, by its platform's ids."""

    bridge: BridgeName
    kind: ChatKind
    chat: PlatformId
    thread: PlatformId | None = None


class Deliver(ChatPlace):
    """Where an answer goes."""

    reply_to: PlatformId | None = Field(None, description="The message that asks. It makes only one run.")

    @property
    def address(self) -> Address:
        return Address(**self.model_dump())


class ChatMessage(ChatPlace):
    message: PlatformId


class DeliveryChanges(Body):
    state: JsonValue = Field(description="The bridge's own, such as the ids of the messages it has posted.")


class DeliveryJson(BaseModel):
    id: int
    to: Deliver
    run_id: str | None
    session_id: str | None
    text: str | None = Field(description="A notice's text.")
    state: JsonValue
    created_at: int


class DeliveryError(BaseModel):
    code: str
    message: str | None


class DeliveryDetails(DeliveryJson):
    text: str | None = Field(description="A notice's text, or the run's last words so far.")
    status: Status = Field(description="Its run's. A notice is `completed`.")
    error: DeliveryError | None = Field(description="Why its run did not simply complete.")


class EndedDelivery(BaseModel):
    id: int
    deleted: Literal[True] = True


class ChatJson(BaseModel):
    bridge: str
    kind: ChatKind
    chat: str
    thread: str | None
    last_message_id: str | None
    updated_at: int


class MessageJson(BaseModel):
    taken: bool = Field(description="Whether it had been taken before this request.")
    run_id: str | None


@router.get("/deliveries")
async def list_deliveries(
    request: Request,
    bridge: BridgeName,
    after: Annotated[int, Query(ge=0, lt=2**62, description="The last delivery that is known.")] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 200,
    wait: Annotated[bool, Query(description="If there are none, hold for up to 25 seconds.")] = False,
) -> Listing[DeliveryJson]:
    """Those that have not been ended, oldest first."""
    db = db_of(request)
    if wait:
        waiting = deliveries.wait_for_deliveries(db, node_of(request).feeds, bridge, after)
        await while_connected(request.receive, waiting)
    found = await deliveries.list_deliveries(db, bridge, after, limit + 1)
    return Listing(data=[*map(_json, found[:limit])], has_more=len(found) > limit)


@router.get("/deliveries/{delivery_id}")
async def get_delivery(delivery_id: DeliveryId, request: Request, wait: bool = False) -> DeliveryDetails:
    """With `wait`, answers once its run has ended, or after 25 seconds."""
    db, node = db_of(request), node_of(request)
    if wait:
        waiting = deliveries.wait_for_answer(db, node.live, node.feeds, delivery_id)
        await while_connected(request.receive, waiting)
    view = await deliveries.get_delivery(db, node.live, delivery_id)
    fields = dict(_json(view))
    if not view.run:
        return DeliveryDetails(**fields, status=Status.COMPLETED, error=None)
    run = view.run.run
    error = DeliveryError(code=run.code, message=run.message) if run.code else None
    return DeliveryDetails(**fields | {"text": view.run.output_text}, status=run.status, error=error)


@router.patch("/deliveries/{delivery_id}")
async def change_delivery(
    delivery_id: DeliveryId, body: DeliveryChanges, request: Request
) -> DeliveryDetails:
    state = orjson.dumps(body.state)
    if len(state) > MAX_STATE_BYTES:
        raise InvalidRequest(
            f"`state` may have {MAX_STATE_BYTES} bytes.", param="state", code="invalid_value"
        )
    await deliveries.save_state(db_of(request), delivery_id, state.decode())
    return await get_delivery(delivery_id, request)


@router.delete("/deliveries/{delivery_id}")
async def end_delivery(delivery_id: DeliveryId, request: Request) -> EndedDelivery:
    """It may be repeated."""
    await deliveries.end_delivery(db_of(request), delivery_id)
    return EndedDelivery(id=delivery_id)


@router.get("/chats")
async def list_chats(
    request: Request, bridge: BridgeName, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
) -> Listing[ChatJson]:
    """The chats and threads that have spoken, the latest first."""
    found = await deliveries.list_chats(db_of(request), bridge, limit + 1)
    data = [
        ChatJson(
            bridge=at.bridge,
            kind=at.kind,
            chat=at.chat,
            thread=at.thread,
            last_message_id=at.reply_to,
            updated_at=updated_at // 1000,
        )
        for at, updated_at in found[:limit]
    ]
    return Listing(data=data, has_more=len(found) > limit)


@router.get("/chats/messages")
async def get_chat_message(
    request: Request, bridge: BridgeName, chat: PlatformId, message: PlatformId
) -> MessageJson:
    """Whether a message has been taken, as a run or as a command."""
    return _message_json(await deliveries.find_message(db_of(request), bridge, chat, message))


@router.put("/chats/messages")
async def take_chat_message(body: ChatMessage, request: Request) -> MessageJson:
    """Note a message that makes no run, such as a command. It becomes its chat's last."""
    at = Address(body.bridge, body.kind, body.chat, body.thread)
    return _message_json(await deliveries.take_message(db_of(request), at, body.message))


def _message_json(taken: Taken | None) -> MessageJson:
    run_uid = taken.run_uid if taken else None
    return MessageJson(taken=taken is not None, run_id=run_uid and run_ref(run_uid))


def _json(view: DeliveryView) -> DeliveryJson:
    delivery = view.delivery
    return DeliveryJson(
        id=delivery.id,
        to=Deliver.model_construct(**asdict(delivery.to)),
        run_id=view.run_uid and run_ref(view.run_uid),
        session_id=view.session_uid and session_ref(view.session_uid),
        text=delivery.notice,
        state=orjson.loads(delivery.state or "null"),
        created_at=delivery.created_at // 1000,
    )
