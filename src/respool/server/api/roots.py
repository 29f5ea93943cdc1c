"""Granting a workspace root. This route is for Respool's own commands, and no part of the public API."""

from fastapi import APIRouter, Request
from pydantic import Field

from respool.server.http.bodies import Body
from respool.server.http.dependencies import OPERATOR_ONLY, node_of
from respool.server.http.errors import Refused
from respool.server.http.guard import is_local
from respool.server.http.json_io import JsonRoute

router = APIRouter(prefix="/api", route_class=JsonRoute, include_in_schema=False, dependencies=OPERATOR_ONLY)


class Root(Body):
    path: str = Field(pattern="^/", max_length=4096)


@router.post("/roots")
async def add_root(body: Root, request: Request) -> Root:
    if not is_local(request):
        raise Refused(403, "local_only", "Only a command that can read the data folder may grant a root.")
    return Root(path=await node_of(request).workspaces.grant_root(body.path))
