"""The tools of a Response that do not run at its caller: ours, the MCP servers', and the provider's own."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from respool.agents.builtin.call_limit import limited
from respool.config.tools import Rule
from respool.errors import Forbidden, InvalidRequest, Unavailable
from respool.history import pairing
from respool.history.entries import AssistantMessage, Message, Outcome, ToolResult
from respool.history.parts import Alias, Text, ToolCall
from respool.history.runs import Notice
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Setup, ToolSpec
from respool.models.wires.unsent import unsent
from respool.sessions.core import access
from respool.sessions.core.route_setup import setup_for
from respool.sessions.responses.request import ALL_OF_SERVER, HISTORY_LABEL, ResponseRequest, ToolServer
from respool.sessions.runs.builtin import BuiltinAgents
from respool.store.db.database import Database
from respool.tools.base import Tool
from respool.tools.history import history_tools
from respool.tools.mcp import McpServers
from respool.tools.mcp.credentials import REQUEST_REFUSED
from respool.tools.mcp.instructions import with_instructions
from respool.tools.policy import Action, decide

if TYPE_CHECKING:
    from respool.tools.mcp.server import RemoteTool


@dataclass(slots=True)
class Offer:
    """The tools of one request. `setup` has all that the model is offered, and `served` are the MCP servers'.

    `private` are those that use the request's own credentials, and must be released when it ends.
    """

    setup: Setup
    served: list[Tool] = field(default_factory=list)
    private: "list[RemoteTool]" = field(default_factory=list)
    has_history: bool = False
    warnings: list[Notice] = field(default_factory=list)

    @property
    def models_setup(self) -> Setup:
        """`setup` with the servers' own instructions, which are neither stored nor repeated back to the caller."""
        if not self.served:
            return self.setup
        return replace(self.setup, instructions=with_instructions(self.setup.instructions, self.served))


async def offer_for(
    db: Database, builtin: BuiltinAgents, request: ResponseRequest, route: Route, profile: Profile
) -> Offer:
    offer = Offer(request.setup, warnings=list(request.warnings))
    for server in request.servers:
        _add_server(offer, server, await _tools_of(db, builtin, server, offer), builtin.settings.tools.rules)
    if request.servers:
        _settle_choice(offer)
    offer.setup, dropped = setup_for(route, profile, offer.setup, db.caller)
    offer.warnings += [*dropped, *unsent(offer.setup, request.messages, route, profile.dialect)]
    return offer


def tools_to_run(db: Database, offer: Offer, session_id: int, calls_made: int = 0) -> list[Tool] | None:
    """None if every call is the client's. A call to a tool that was not allowed is answered here, with an error."""
    allowed = offer.setup.options.allowed_tools
    if not (offer.served or offer.has_history or allowed is not None):
        return None
    history = history_tools(db, session_id) if offer.has_history else []
    tools = [tool for tool in (*offer.served, *history) if allowed is None or tool.name in allowed]
    return limited(tools, offer.setup.options.max_tool_calls, calls_made)


def without_served(setup: Setup) -> Setup:
    """An offer's setup without the tools that its servers added."""
    aliases = {name: alias for name, alias in setup.aliases.items() if alias.kind not in ("mcp", "approval")}
    tools = tuple(tool for tool in setup.tools if tool.name in aliases or tool.name not in setup.aliases)
    return replace(setup, tools=tools, aliases=aliases)


def with_answers(
    offer: Offer, request: ResponseRequest, pending: Sequence[ToolCall], incoming: list[Message]
) -> list[Message]:
    """`incoming`, with a result for each answer. That of an approved call only keeps its place for now."""
    if not request.answers:
        return incoming
    steps = [index for index, message in enumerate(incoming) if isinstance(message, AssistantMessage)]
    start = steps[-1] + 1 if steps else 0
    calls = {call.call_id: call for call in last_calls(pending, incoming)}
    asked = {call_id: call for call_id, call in calls.items() if call.kind == "approval"}
    placed = {each.call_id for each in incoming[start:] if isinstance(each, ToolResult)}
    results = []
    for call_id, answer in request.answers.items():
        if call_id not in placed and call_id not in calls:
            continue  # it was sent again, with other history that we hold
        if call_id not in asked:
            raise InvalidRequest("An `mcp_approval_response` names no request that is open.", param="input")
        if answer.is_allowed and asked[call_id].name not in (tool.name for tool in offer.served):
            raise InvalidRequest("The tool that the input approves is not in `tools`.", param="tools")
        said = [Text(answer.result)] if answer.result and not answer.is_allowed else []
        outcome = Outcome.NOT_STARTED if answer.is_allowed else Outcome.DENIED
        results.append(pairing.close(asked[call_id], outcome, *said))
    others = without_results(incoming[start:], request.answers)
    return [*incoming[:start], *results, *others]


def without_results(messages: Sequence[Message], call_ids: Container[str]) -> list[Message]:
    return [each for each in messages if not (isinstance(each, ToolResult) and each.call_id in call_ids)]


def last_calls(pending: Sequence[ToolCall], messages: Sequence[Message]) -> Sequence[ToolCall]:
    return next((each.calls for each in reversed(messages) if isinstance(each, AssistantMessage)), pending)


def _add_server(offer: Offer, server: ToolServer, tools: dict[str, Tool], rules: Sequence[Rule]) -> None:
    """The rules in the config hold here too: they may withhold a tool, or make it ask."""
    specs, aliases = list(offer.setup.tools), dict(offer.setup.aliases)
    for name, tool in tools.items():
        ruling = decide(Action(tool.name, tool.effect), rules, (), "auto")
        if ruling == "deny" or (server.names is not None and name not in server.names):
            continue
        if any(spec.name == tool.name for spec in specs):
            raise InvalidRequest(f"Two tools are called {tool.name!r}.", param=server.param)
        is_free = ruling == "allow" and (server.unasked is None or name in server.unasked)
        kind: Literal["mcp", "approval"] = "mcp" if is_free or server.label == HISTORY_LABEL else "approval"
        specs.append(ToolSpec(tool.name, tool.description, tool.parameters))
        aliases[tool.name] = Alias(kind, name, server.label)
        if server.label != HISTORY_LABEL:
            offer.served.append(tool)
    offer.has_history |= server.label == HISTORY_LABEL
    offer.setup = replace(offer.setup, tools=tuple(specs), aliases=aliases)


async def _tools_of(
    db: Database, builtin: BuiltinAgents, server: ToolServer, offer: Offer
) -> dict[str, Tool]:
    configured = None if server.label == HISTORY_LABEL else builtin.settings.mcp.get(server.label)
    if configured is None and server.label != HISTORY_LABEL:
        message = f"There is no MCP server {server.label!r} in the config, and Respool connects to no other."
        raise InvalidRequest(message, param=f"{server.param}.server_label", code="mcp_server_not_found")
    if server.headers and not (configured and configured.allow_request_headers):
        message = (
            f"The MCP server {server.label} takes no `authorization` or `headers` from a request. "
            "Leave them out, or set `allow_request_headers` for it in the config."
        )
        raise InvalidRequest(message, param=server.param, code="mcp_headers_not_allowed")
    if configured is None:
        return {tool.name: tool for tool in history_tools(db, 0)}
    if server.url and server.url.rstrip("/") != configured.url:
        message = f"`server_url` was ignored: the config says where the MCP server {server.label} is."
        offer.warnings.append(Notice(f"mcp_url_ignored:{server.label}", message))
    tools = await _listed(builtin.mcp, server)
    if server.headers:
        offer.private += tools
    tools = access.granted_tools(db.caller, tools)
    if db.caller.key and not tools:
        message = f"This key was granted no tool of {server.label}."
        raise Forbidden(message, param=server.param, code="tool_not_allowed")
    return {tool.remote_name: tool for tool in tools}


async def _listed(mcp: McpServers, server: ToolServer) -> "list[RemoteTool]":
    if server.headers:
        tools, problem = await mcp.private_tools(server.label, server.headers)
    else:
        tools, problem = await mcp.tools([server.label]), mcp.problems.get(server.label)
    if problem == REQUEST_REFUSED:
        message = f"The MCP server {server.label} refused the request's `authorization` or `headers`."
        raise InvalidRequest(message, param=server.param, code="mcp_unauthorized")
    if problem and not tools:
        message = f"The MCP server {server.label} cannot be reached. {problem}"
        raise Unavailable(message, code="mcp_unavailable")
    return tools


def _settle_choice(offer: Offer) -> None:
    """Only now are the servers' tools known, which `tool_choice` may name."""
    setup, options = offer.setup, offer.setup.options
    allowed = options.allowed_tools
    if allowed is not None:
        whole = (name for name, alias in setup.aliases.items() if f"{ALL_OF_SERVER}{alias.group}" in allowed)
        offer.setup = replace(setup, options=replace(options, allowed_tools=(*allowed, *whole)))
    if options.forced_tool and all(tool.name != options.forced_tool for tool in setup.tools):
        raise InvalidRequest(
            "`tool_choice` asks for a tool that its server does not offer.", param="tool_choice"
        )
