"""The agents that a session can name."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool import __version__
from respool.agents.external.driver import Abilities
from respool.agents.external.options import Choice, Command
from respool.history.sessions import BUILTIN
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.environment import environment_in
from respool.server.http.ids import Listing, SessionId
from respool.server.http.routing import JsonRoute
from respool.sessions.manage.finding import get_session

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


class AgentOptionsJson(BaseModel):
    modes: list[Choice]
    mode: str | None = Field(description="The one that the session's next run starts in.")
    commands: list[Command] = Field(description="Input that starts with `/` and a name runs one.")
    models: list[Choice]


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


@router.get("/sessions/{session_id}/agent")
async def agent_options(session_id: SessionId, request: Request) -> AgentOptionsJson:
    """The agent's own modes, commands and models. They are known once it has run in the session's workspace."""
    session = (await get_session(db_of(request), session_id)).session
    options = node_of(request).external.options(session)
    return AgentOptionsJson(
        modes=list(options.modes),
        mode=session.agent_mode or options.default_mode,
        commands=list(options.commands),
        models=list(options.models),
    )
