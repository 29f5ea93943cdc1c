"""Pairings: who may write to a bridge, besides the senders in its config."""

from typing import Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool.config.bridges import BridgeName
from respool.history.chats import Pairing
from respool.server.api.deliveries import PlatformId
from respool.server.http.bodies import Body, Short
from respool.server.http.dependencies import db_of
from respool.server.http.ids import Listing
from respool.server.http.json_io import idempotency_key
from respool.server.http.routing import OPERATOR_ONLY, JsonRoute
from respool.sessions.manage import pairings
from respool.store.tables.pairings import CODE_LIFETIME_MS

router = APIRouter(prefix="/api/pairings", tags=["Chats"], route_class=JsonRoute)


class NewPairing(Body):
    bridge: BridgeName
    sender: PlatformId
    name: Short = Field("", description="What the sender calls themselves, which proves nothing.")


class PairingCode(Body):
    code: Short


class PairingJson(BaseModel):
    bridge: str
    sender: str
    name: str
    status: Literal["pending", "paired"]
    code: str | None
    is_new: bool = Field(description="Whether this request made the code.")
    created_at: int
    expires_at: int | None
    paired_at: int | None


@router.post("")
async def request_pairing(body: NewPairing, request: Request) -> PairingJson:
    """A sender's standing. A stranger gets a code, which stays the same until it expires."""
    pairing, is_new = await pairings.request_pairing(db_of(request), body.bridge, body.sender, body.name)
    return _json(pairing, is_new=is_new)


@router.get("")
async def list_pairings(request: Request, bridge: BridgeName | None = None) -> Listing[PairingJson]:
    """Oldest first. A bridge's key must name its bridge."""
    return Listing(data=[*map(_json, await pairings.list_pairings(db_of(request), bridge))])


@router.post("/confirm", dependencies=OPERATOR_ONLY)
async def confirm_pairing(body: PairingCode, request: Request) -> PairingJson:
    """Let in the sender who has this code."""
    return _json(await pairings.confirm_pairing(db_of(request), body.code, idempotency_key(request)))


@router.delete("/{bridge}/{sender}", dependencies=OPERATOR_ONLY)
async def unpair(bridge: BridgeName, sender: PlatformId, request: Request) -> PairingJson:
    """Remove a paired sender, or refuse one who waits. Their sessions stay."""
    return _json(await pairings.unpair(db_of(request), bridge, sender))


def _json(pairing: Pairing, *, is_new: bool = False) -> PairingJson:
    return PairingJson(
        bridge=pairing.bridge,
        sender=pairing.sender,
        name=pairing.name,
        status="paired" if pairing.paired_at else "pending",
        code=pairing.code,
        is_new=is_new,
        created_at=pairing.created_at // 1000,
        expires_at=None if pairing.paired_at else (pairing.created_at + CODE_LIFETIME_MS) // 1000,
        paired_at=pairing.paired_at and pairing.paired_at // 1000,
    )
