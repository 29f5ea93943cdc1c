"""API keys."""

from decimal import Decimal
from typing import Annotated, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool.config.modes import SandboxMode
from respool.history.ids import now
from respool.history.keys import ApiKey
from respool.history.usage import usd_text
from respool.server.api.sessions import Folder, Name
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import Listing
from respool.server.http.json_io import idempotency_key
from respool.server.http.routing import OPERATOR_ONLY, JsonRoute
from respool.sessions.manage import keys

router = APIRouter(prefix="/api/keys", tags=["Keys"], route_class=JsonRoute, dependencies=OPERATOR_ONLY)

MAX_GRACE_SECONDS = 90 * 86_400


class KeyGrants(Body):
    """What is left out stays as it is. Null lifts a limit."""

    workspaces: list[Folder] = Field([], max_length=100, description="Its sessions may work under these.")
    tools: list[Name] = Field(
        [], max_length=1000, description="Names or patterns, such as `read` or `github__*`."
    )
    agents: list[Name] = Field([], max_length=100, description="External agents, with all of their tools.")
    sandbox: SandboxMode = Field("off", description="The least sandbox that its sessions get.")
    max_usd: Annotated[Decimal, Field(strict=False, ge=0, le=10**12, decimal_places=12)] | None = None
    max_runs: int | None = Field(None, ge=1, le=10**6, description="How many runs it may have at once.")
    models: list[Name] | None = Field(
        None, max_length=1000, description="Names or patterns, such as `openai/*`. Null allows all."
    )
    requests_per_minute: int | None = Field(None, ge=1, le=10**9)
    tokens_per_minute: int | None = Field(None, ge=1, le=10**12)
    # The upper bound refuses milliseconds.
    expires_at: int | None = Field(None, ge=1, le=10**11, description="In seconds since the epoch.")

    def given(self) -> dict[str, object]:
        given = self.model_dump(exclude_unset=True, exclude={"name"})
        if self.expires_at:
            given["expires_at"] = self.expires_at * 1000
        return given


class NewKey(KeyGrants):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}$")


class Rotation(Body):
    grace_seconds: int = Field(
        0, ge=0, le=MAX_GRACE_SECONDS, description="How long the secret that it has now still works."
    )


class KeyJson(BaseModel):
    name: str
    secret: str | None = Field(description="Only in the answer that creates or rotates it.")
    workspaces: list[str]
    tools: list[str]
    agents: list[str]
    sandbox: SandboxMode
    max_usd: str | None
    spent_usd: str
    max_runs: int | None
    models: list[str] | None
    requests_per_minute: int | None
    tokens_per_minute: int | None
    state: Literal["active", "expired", "revoked"]
    created_at: int
    expires_at: int | None
    rotated_at: int | None
    grace_until: int | None = Field(description="Set while the secret before the last rotation still works.")
    revoked_at: int | None


@router.post("")
async def create_key(body: NewKey, request: Request) -> KeyJson:
    db, node = db_of(request), node_of(request)
    made = await keys.create_key(db, node.workspaces, body.name, body.given(), idempotency_key(request))
    return _json(*made)


@router.get("")
async def list_keys(request: Request) -> Listing[KeyJson]:
    return Listing(data=[_json(key) for key in await keys.list_keys(db_of(request))])


@router.patch("/{name}")
async def change_key(name: str, body: KeyGrants, request: Request) -> KeyJson:
    return _json(await keys.change_key(db_of(request), node_of(request).workspaces, name, body.given()))


@router.post("/{name}/rotate")
async def rotate_key(name: str, request: Request, body: Rotation | None = None) -> KeyJson:
    """A new secret for the same key, with its sessions, spend and grants. Its browsers are signed out."""
    grace_seconds = body.grace_seconds if body else 0
    return _json(*await keys.rotate_key(db_of(request), name, grace_seconds, idempotency_key(request)))


@router.delete("/{name}")
async def revoke_key(name: str, request: Request) -> KeyJson:
    """Its sessions and its usage stay, and the server's token still sees them."""
    return _json(await keys.revoke_key(db_of(request), name))


def _json(key: ApiKey, secret: str | None = None) -> KeyJson:
    grants = key.grants
    is_in_grace = key.is_valid and (key.grace_until or 0) > now()
    return KeyJson(
        name=key.name,
        secret=secret,
        workspaces=list(grants.workspaces),
        tools=list(grants.tools),
        agents=list(grants.agents),
        sandbox=grants.sandbox,
        max_usd=None if grants.max_usd is None else usd_text(grants.max_usd),
        spent_usd=usd_text(key.spent_usd),
        max_runs=grants.max_runs,
        models=None if grants.models is None else list(grants.models),
        requests_per_minute=grants.requests_per_minute,
        tokens_per_minute=grants.tokens_per_minute,
        state="active" if key.is_valid else "revoked" if key.revoked_at else "expired",
        created_at=key.created_at // 1000,
        expires_at=_seconds(grants.expires_at),
        rotated_at=_seconds(key.rotated_at),
        grace_until=_seconds(key.grace_until) if is_in_grace else None,
        revoked_at=_seconds(key.revoked_at),
    )


def _seconds(milliseconds: int | None) -> int | None:
    return milliseconds and milliseconds // 1000
