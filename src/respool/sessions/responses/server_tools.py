"""The tools of a Response that do not run at its caller: ours, the MCP servers', and the provider's own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from respool.agents.builtin.tool_runner import ToolRunner
from respool.context import excerpts
from respool.context.budget import Meter
from respool.errors import Forbidden, InvalidRequest, Unavailable
from respool.history import pairing
from respool.history.approvals import Answer, Approval
from respool.history.entries import AssistantMessage, Message, Outcome, ToolResult
from respool.history.parts import Alias, Text, ToolCall
from respool.history.runs import Notice
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Setup, ToolSpec
from respool.sessions.compaction.window import budget_for
from respool.sessions.node.node import Runtime
from respool.sessions.responses.request import ALL_OF_SERVER, HISTORY_LABEL, ResponseRequest, ToolServer
from respool.sessions.responses.turn import ResponseJournal
from respool.store.tables import keys
from respool.tools.base import Tool
from respool.tools.history import history_tools
from respool.tools.policy import Action, decide
from respool.tools.toolbox import Toolbox

_RUN_HERE = ("mcp", "withheld")


@dataclass(slots=True)
class Offer:
    """`setup` has every tool that the model is offered. `served` are those of the MCP servers."""

    setup: Setup
    served: list[Tool] = field(default_factory=list)
    has_history: bool = False
    warnings: list[Notice] = field(default_factory=list)


async def offer_for(runtime: Runtime, ask: ResponseRequest, route: Route) -> Offer:
    offer = Offer(ask.setup, warnings=list(ask.warnings))
    for server in ask.servers:
        await _add_server(runtime, offer, server)
    if ask.servers:
        _settle_choice(offer)
    if ask.setup.hosted and route.provider.wire != "responses":
        _drop_hosted(offer, route)
    return offer


def with_answers(
    offer: Offer, ask: ResponseRequest, pending: Sequence[ToolCall], incoming: list[Message]
) -> list[Message]:
    """`incoming`, with a result for each answer. That of an approved call only keeps its place for now."""
    if not ask.answers:
        return incoming
    steps = [index for index, message in enumerate(incoming) if isinstance(message, AssistantMessage)]
    start = steps[-1] + 1 if steps else 0
    asked = {call.call_id: call for call in _last_calls(pending, incoming) if call.kind == "approval"}
    results = []
    for call_id, answer in ask.answers.items():
        if call_id not in asked:
            raise InvalidRequest("An `mcp_approval_response` names no request that is open.", param="input")
        if answer.is_allowed and asked[call_id].name not in (tool.name for tool in offer.served):
            raise InvalidRequest("The tool that the input approves is not in `tools`.", param="tools")
        said = [Text(answer.result)] if answer.result and not answer.is_allowed else []
        results.append(
            pairing.close(asked[call_id], Outcome.NOT_STARTED if answer.is_allowed else Outcome.DENIED, *said)
        )
    return [*incoming[:start], *results, *incoming[start:]]


def runner_for(
    runtime: Runtime, offer: Offer, journal: ResponseJournal, profile: Profile
) -> ToolRunner | None:
    """A call to a tool that was not allowed is answered here too, with an error."""

    def result_cap(calls: int) -> int:
        budget = budget_for(offer.setup, profile.window, runtime.settings.compaction)
        return excerpts.result_cap(Meter(journal.context, budget).room, calls)

    allowed = offer.setup.options.allowed_tools
    if not (offer.served or offer.has_history or allowed is not None):
        return None
    tools = [*offer.served, *(history_tools(runtime.db, journal.run.session_id) if offer.has_history else ())]
    toolbox = Toolbox(tool for tool in tools if allowed is None or tool.name in allowed)
    return ToolRunner(toolbox, _Serving(journal), result_cap)


async def run_approved(
    runner: ToolRunner, journal: ResponseJournal, pending: Sequence[ToolCall], answers: dict[str, Answer]
) -> None:
    calls = [
        call
        for call in _last_calls(pending, journal.staged)
        if answers.get(call.call_id, Answer(False)).is_allowed
    ]
    await replace(runner, turn=_Approved(journal, calls)).answer_open_calls()


@dataclass(slots=True)
class _Serving:
    """The calls that need nobody's approval. The others are left for the caller."""

    journal: ResponseJournal

    def open_calls(self) -> tuple[ToolCall, ...]:
        return tuple(call for call in self.journal.open_calls() if call.kind in _RUN_HERE)

    def add(self, *messages: Message) -> None:
        self.journal.add(*messages)

    async def approve(self, approval: Approval) -> Answer:
        return Answer(True)

    async def begin(self, call_id: str) -> None:
        await self.commit()

    async def commit(self) -> None:
        await self.journal.commit()


@dataclass(slots=True)
class _Approved(_Serving):
    """Their calls were committed by an earlier response, and their results belong in the input."""

    calls: list[ToolCall]

    def open_calls(self) -> tuple[ToolCall, ...]:
        return tuple(self.calls)

    def add(self, *messages: Message) -> None:
        for message in messages:
            assert isinstance(message, ToolResult)
            self.journal.settle(replace(message, id=message.call_id.replace("call_", "mcp_", 1)))

    async def commit(self) -> None: ...


def _last_calls(pending: Sequence[ToolCall], messages: Sequence[Message]) -> Sequence[ToolCall]:
    return next((each.calls for each in reversed(messages) if isinstance(each, AssistantMessage)), pending)


async def _add_server(runtime: Runtime, offer: Offer, server: ToolServer) -> None:
    """The rules in the config hold here too: they may withhold a tool, or make it ask."""
    specs, aliases = list(offer.setup.tools), dict(offer.setup.aliases)
    for name, tool in (await _tools_of(runtime, server)).items():
        ruling = decide(Action(tool.name, tool.effect), runtime.settings.tools.rules, (), "auto")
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


async def _tools_of(runtime: Runtime, server: ToolServer) -> dict[str, Tool]:
    if server.label == HISTORY_LABEL:
        return {tool.name: tool for tool in history_tools(runtime.db, 0)}
    if server.label not in runtime.settings.mcp:
        message = f"There is no MCP server {server.label!r} in the config, and Respool connects to no other."
        raise InvalidRequest(message, param=f"{server.param}.server_label", code="mcp_server_not_found")
    tools = await runtime.mcp.tools([server.label])
    if not tools and (problem := runtime.mcp.problems.get(server.label)):
        raise Unavailable(
            f"The MCP server {server.label} cannot be reached. {problem}", code="mcp_unavailable"
        )
    if (key := keys.caller.get()) and not (
        tools := [tool for tool in tools if key.grants.allows_tool(tool.name)]
    ):
        raise Forbidden(
            f"This key was granted no tool of {server.label}.", param=server.param, code="tool_not_allowed"
        )
    return {tool.remote_name: tool for tool in tools}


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


def _drop_hosted(offer: Offer, route: Route) -> None:
    setup, options = offer.setup, offer.setup.options
    kinds = ", ".join(dict.fromkeys(tool["type"] for tool in setup.hosted))
    message = (
        f"{route.name} is reached by the {route.provider.wire} wire, which has no hosted tools: {kinds}."
    )
    others = [
        tool for tool in setup.tools if options.allowed_tools is None or tool.name in options.allowed_tools
    ]
    if options.forced_hosted or (options.tool_choice == "required" and not others):
        raise InvalidRequest(message, param="tool_choice", code="unsupported_tool")
    offer.setup = replace(setup, hosted=())
    offer.warnings.append(Notice("hosted_tool_dropped", message))
