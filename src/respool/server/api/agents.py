"""The agents that a session can name."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool import __version__
from respool.agents.external.driver import Abilities
from respool.history.sessions import BUILTIN
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.environment import environment_in
from respool.server.http.ids import Listing
from respool.server.http.json_io import JsonRoute

router = APIRouter(prefix="/api", tags=["Agents"], route_class=JsonRoute)


class AgentJson(BaseModel):
    name: str
    title: str
    installed: bool
    ready: bool = Field(
        description="Installed, and new enough. Whether it is logged in shows in its first run."
    )
    version: str | None
    capabilities: Abilities
    advice: str | None = Field(description="What to do if it is not ready.")
    unconfigured: bool = Field(
        False, description="No model is set for it, so it would use the small embedded one."
    )


_BUILTIN = AgentJson(
    name=BUILTIN,
    title="Respool",
    installed=True,
    ready=True,
    version=__version__,
    capabilities=Abilities(steering=True, images=True, compaction=True, compaction_focus=True),
    advice=None,
)


@router.get("/agents")
async def list_agents(request: Request) -> Listing[AgentJson]:
    is_operator = db_of(request).caller.key is None  # advice names the server's paths
    external = [
        AgentJson(
            name=each.agent,
            title=each.product.title,
            installed=each.command is not None,
            ready=each.problem is None,
            version=each.version,
            capabilities=each.product.abilities,
            advice=each.advice if is_operator else each.advice and "Ask the server's operator.",
        )
        for each in await node_of(request).external.installed(environment_in(request))
    ]
    builtin = _BUILTIN.model_copy(update={"unconfigured": node_of(request).models.router.is_unconfigured})
    return Listing(data=[builtin, *external])
