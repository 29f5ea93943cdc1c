"""Running a bridge: its key, and the lease that keeps a second one from starting."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool.config.bridges import BridgeName
from respool.server.api.deliveries import PlatformId
from respool.server.api.sessions import Folder, Name
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import Listing
from respool.server.http.routing import OPERATOR_ONLY, JsonRoute
from respool.server.http.streaming import while_connected
from respool.sessions.manage import bridges
from respool.sessions.manage.bridges import BridgeKey, BridgeState

router = APIRouter(prefix="/api/bridges", tags=["Chats"], route_class=JsonRoute)


class _Holder(Body):
    holder: PlatformId = Field(description="A random name for this run of the bridge.")


class BridgeGrants(_Holder):
    """What the bridge's config names. A grant that the operator has changed on the key stays as it is."""

    workspaces: list[Folder] = Field([], max_length=100)
    agents: list[Name] = Field([], max_length=100)
    tools: list[Name] = Field([], max_length=1000)
    models: list[Name] | None = Field(None, max_length=1000)


class Renewal(_Holder):
    bot: PlatformId | None = Field(None, description="If it changes, the messages so far are forgotten.")
    wait: bool = Field(
        False, description="Hold for 20 seconds. If the caller leaves meanwhile, the lease ends."
    )


class LeaseJson(BaseModel):
    expires_at: int


@router.get("", dependencies=OPERATOR_ONLY)
async def list_bridges(request: Request) -> Listing[BridgeState]:
    """Those that are in the server's config, are running, or have deliveries waiting."""
    return Listing(data=await bridges.bridge_states(db_of(request), [*node_of(request).settings.bridges]))


@router.put("/{bridge}/key", dependencies=OPERATOR_ONLY)
async def issue_bridge_key(bridge: BridgeName, body: BridgeGrants, request: Request) -> BridgeKey:
    """Take the bridge's lease, and make its key or give that a new secret."""
    node, asked = node_of(request), body.model_dump(exclude={"holder"})
    return await bridges.issue_key(
        db_of(request),
        node.workspaces,
        node.models.router,
        bridge,
        body.holder,
        bridges.BRIEF_LEASE_MS,
        asked,
    )


@router.put("/{bridge}/lease")
async def renew_bridge_lease(bridge: BridgeName, body: Renewal, request: Request) -> LeaseJson:
    """Take or keep the right to run a bridge. While another has it, this is a 409."""
    db = db_of(request)
    lease_ms = bridges.LEASE_MS if body.wait else bridges.BRIEF_LEASE_MS
    until = await bridges.renew_lease(db, bridge, body.holder, lease_ms, body.bot)
    if body.wait and not await while_connected(
        request.receive, bridges.until_renewal(node_of(request).feeds)
    ):
        await bridges.release_lease(db, bridge, body.holder, until)
    return LeaseJson(expires_at=until // 1000)
