"""A request's `tools` and `tool_choice`. To a model, every tool that is not the provider's own is a function."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Discriminator, Field, Tag

from respool.errors import InvalidRequest
from respool.history.parts import Alias
from respool.models.request import Options, Setup, ToolSpec
from respool.safe_json import JsonObject, as_object, as_text
from respool.server.http.bodies import FAIL_FAST, TEXT_OR_OBJECT, ListOf, StrictModel, by_type
from respool.server.responses.mcp_headers import MAX_HEADERS, request_headers
from respool.sessions.responses.request import ALL_OF_SERVER, HISTORY_LABEL, ToolServer
from respool.tools.mcp.names import tool_name

MAX_TOOLS = 1024
HISTORY_TYPE = "respool:history"
# A provider would ask the client to run these, in items that only that provider knows.
_CLIENT_RUN = ("computer", "computer_use_preview", "local_shell", "shell", "apply_patch", "tool_search")

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,128}$")]


class FunctionTool(StrictModel):
    type: Literal["function"]
    name: Name
    description: str | None = None
    parameters: JsonObject | None = None
    strict: bool | None = None


class CustomTool(StrictModel):
    type: Literal["custom"]
    name: Name
    description: str | None = None
    format: JsonObject | None = None


_Member = Annotated[FunctionTool, Tag("@function")] | Annotated[CustomTool, Tag("@custom")]


class Namespace(StrictModel):
    type: Literal["namespace"]
    name: Name
    description: str = ""
    tools: Annotated[
        list[Annotated[_Member, by_type("function", "custom")]], Field(max_length=MAX_TOOLS, fail_fast=True)
    ]


class Names(StrictModel):
    tool_names: ListOf[str] | None = None


class Approvals(StrictModel):
    always: Names | None = None
    never: Names | None = None


class McpTool(StrictModel):
    """A server in the config. Its URL and credentials are neither stored nor repeated back."""

    type: Literal["mcp"]
    server_label: Name
    allowed_tools: ListOf[str] | Names | None = None
    require_approval: Literal["always", "never"] | Approvals | None = None
    server_url: Any = Field(None, exclude=True, repr=False, description="Ignored: the config has the URL.")
    authorization: str | None = Field(None, exclude=True, repr=False)
    headers: Annotated[dict[str, str], FAIL_FAST, Field(max_length=MAX_HEADERS)] | None = Field(
        None, exclude=True, repr=False
    )


class OtherTool(StrictModel):
    """A provider's own tool, or `respool:history`."""

    model_config = ConfigDict(extra="allow")
    type: Name


def _kind(value: Any) -> str | None:
    if not isinstance(value, dict):
        return None
    kind = value.get("type")
    return f"@{kind}" if kind in ("function", "custom", "namespace", "mcp") else "@other"


Tool = Annotated[
    _Member
    | Annotated[Namespace, Tag("@namespace")]
    | Annotated[McpTool, Tag("@mcp")]
    | Annotated[OtherTool, Tag("@other")],
    Discriminator(_kind, custom_error_type="object_type", custom_error_message="expected an object"),
]
Tools = Annotated[list[Tool], Field(max_length=MAX_TOOLS, fail_fast=True)]


class Chosen(StrictModel):
    type: Name
    name: Name | None = None
    namespace: Name | None = None
    server_label: Name | None = None
    mode: Literal["auto", "none", "required"] | None = None
    tools: Annotated[list["Chosen"], Field(max_length=MAX_TOOLS, fail_fast=True)] | None = None


ToolChoice = Annotated[
    Annotated[Literal["auto", "none", "required"], Tag("@text")] | Annotated[Chosen, Tag("@object")],
    TEXT_OR_OBJECT,
]


def flat_name(alias: Alias) -> str:
    return tool_name(alias.group, alias.name) if alias.group and alias.group != HISTORY_LABEL else alias.name


@dataclass(slots=True)
class Toolset:
    """A request's tools, sorted by who runs them. `unusable` are the types that were left out on every wire."""

    specs: dict[str, ToolSpec] = field(default_factory=dict)
    aliases: dict[str, Alias] = field(default_factory=dict)
    hosted: list[JsonObject] = field(default_factory=list)
    servers: list[ToolServer] = field(default_factory=list)
    declared: list[JsonObject] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)

    def add(self, tools: Iterable[Tool], param: str) -> None:
        for index, tool in enumerate(tools):
            self.declared.append(self._add(tool, f"{param}[{index}]"))
        if len(self.specs) > MAX_TOOLS:
            raise InvalidRequest(f"A request can have at most {MAX_TOOLS} tools.", param=param)

    def setup(self, instructions: str | None, options: Options, choice: ToolChoice | None) -> Setup:
        is_plain = all(each["type"] == "function" for each in self.declared)
        declared = None if is_plain else tuple(self.declared)
        chosen = self._with_tool_choice(options, choice)
        return Setup(instructions, (*self.specs.values(),), chosen, (*self.hosted,), self.aliases, declared)

    def _add(self, tool: Tool, param: str) -> JsonObject:
        """Returns it as a response repeats it."""
        match tool:
            case Namespace():
                for index, member in enumerate(tool.tools):
                    self._add_function(member, tool, f"{param}.tools[{index}]")
            case FunctionTool() | CustomTool():
                self._add_function(tool, None, param)
            case McpTool():
                self.servers.append(_server(tool, param))
            case OtherTool() if tool.type == HISTORY_TYPE:
                self.servers.append(ToolServer(HISTORY_LABEL, param))
                return {"type": "mcp", "server_label": HISTORY_LABEL}
            case OtherTool() if tool.type in _CLIENT_RUN:
                self.unusable.append(tool.type)
            case OtherTool():
                self.hosted.append(tool.model_dump())
        return tool.model_dump(exclude_none=not isinstance(tool, FunctionTool))

    def _add_function(self, tool: FunctionTool | CustomTool, namespace: Namespace | None, param: str) -> None:
        alias = Alias(tool.type, tool.name, namespace.name if namespace else None)
        if (name := flat_name(alias)) in self.specs:
            raise InvalidRequest(f"Two tools are called {tool.name!r}.", param=f"{param}.name")
        if isinstance(tool, FunctionTool):
            self.specs[name] = ToolSpec(name, tool.description, tool.parameters, tool.strict)
        else:
            self.specs[name] = ToolSpec(name, tool.description, _free_text(as_object(tool.format)))
        if namespace or tool.type == "custom":
            self.aliases[name] = alias

    def _with_tool_choice(self, options: Options, choice: ToolChoice | None) -> Options:
        if not isinstance(choice, Chosen):
            if choice == "required" and not (self.specs or self.hosted or self.servers):
                raise _bad_choice("required")
            return replace(options, tool_choice=choice) if choice else options
        if choice.type == "allowed_tools":
            allowed = tuple(map(self._name_of, choice.tools or ()))
            return replace(options, tool_choice=choice.mode or "auto", allowed_tools=allowed)
        name = self._name_of(choice)
        options = replace(options, tool_choice="required")
        if name.startswith(ALL_OF_SERVER) and choice.type == "mcp":
            return replace(options, allowed_tools=(name,))
        return replace(options, forced_tool=name) if choice.name else replace(options, forced_hosted=name)

    def _name_of(self, choice: Chosen) -> str:
        label = choice.server_label
        if choice.type == "mcp" and any(server.label == label for server in self.servers):
            return flat_name(Alias("mcp", choice.name, label)) if choice.name else f"{ALL_OF_SERVER}{label}"
        if choice.type in ("function", "custom") and choice.name:
            name = flat_name(Alias("function", choice.name, choice.namespace))
            if name in self.specs:
                return name
            grouped = [flat for flat, alias in self.aliases.items() if alias.name == choice.name]
            if grouped and not choice.namespace:
                return grouped[0]
        elif not choice.name and any(tool["type"] == choice.type for tool in self.hosted):
            return choice.type
        raise _bad_choice(choice.name or label or choice.type)


def _server(tool: McpTool, param: str) -> ToolServer:
    names = tool.allowed_tools.tool_names if isinstance(tool.allowed_tools, Names) else tool.allowed_tools
    unasked: frozenset[str] | None = None if tool.require_approval == "never" else frozenset()
    if isinstance(rules := tool.require_approval, Approvals):
        never = rules.never.tool_names if rules.never else None
        always = rules.always.tool_names if rules.always else None
        unasked = frozenset(never or ()).difference(always or ())
    return ToolServer(
        tool.server_label,
        param,
        names=None if names is None else frozenset(names),
        unasked=unasked,
        headers=request_headers(tool.authorization, tool.headers or {}, param),
        url=as_text(tool.server_url) or None,
    )


def _free_text(tool_format: JsonObject) -> JsonObject:
    """A custom tool takes one text. Its grammar is shown to the model, and not enforced."""
    grammar = as_text(tool_format.get("definition"))
    syntax = as_text(tool_format.get("syntax"))
    about = f"It must follow this {syntax} grammar:\n{grammar}" if grammar else "Free text."
    return {
        "type": "object",
        "properties": {"input": {"type": "string", "description": about}},
        "required": ["input"],
    }


def _bad_choice(name: str) -> InvalidRequest:
    message = f"`tool_choice` asks for a tool that cannot be used here: {name}."
    return InvalidRequest(message, param="tool_choice")
