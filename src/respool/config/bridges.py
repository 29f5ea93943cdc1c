"""Settings for chat apps: who is let in, and what each chat's session gets."""

from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from respool.config.base import BaseUrl, Section, UserPath, lowered, plain_keys
from respool.config.limits import Limits
from respool.config.modes import SandboxMode
from respool.config.resets import ResetSettings
from respool.config.zones import zone_name

BridgeName = Literal["telegram", "slack", "discord"]

# A bridge's process ends with this if starting it again would not help. It is EX_CONFIG.
UNUSABLE_STATUS = 78

_TOOLS = ("history_search", "history_read", "skill", "delegate", "schedule")
_WORKSPACE_TOOLS = ("read", "write", "edit", "shell")


def _id_as_text(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip()
    return str(value) if type(value) is int else value


def _sender_id(value: str) -> str:
    if not (value.isascii() and value.isalnum()):
        raise ValueError("it must be one sender's id. The bot gives anyone else a code to be paired with")
    return value


def _variable_name(name: str) -> str:
    """Messages repeat the name, so it must not be the token itself."""
    if not name.isidentifier():
        raise ValueError("it must be the name of the variable that holds the token, such as BOT_TOKEN")
    return name


def _known_zone(name: str) -> str:
    known = zone_name(name.strip())
    if not known:
        raise ValueError("it must be the IANA name of a time zone, such as Europe/Berlin")
    return known


PlatformId = Annotated[str, BeforeValidator(_id_as_text), Field(min_length=1, max_length=200)]
Variable = Annotated[str, AfterValidator(_variable_name)]


class BudgetSettings(Section):
    """What some sessions may spend together, such as those of one chat."""

    max_usd: Decimal | None = Field(None, ge=0, le=10**12, decimal_places=12)
    """In US dollars."""
    max_tokens: int | None = Field(None, ge=0, le=10**15, description="Read and written, cached or not.")
    period: Annotated[Literal["total", "day", "week", "month"], BeforeValidator(lowered)] = "total"
    """How often it starts again."""
    tz: Annotated[str, AfterValidator(_known_zone)] = Field("UTC", description="Where its days begin.")

    @model_validator(mode="after")
    def _require_a_limit(self) -> Self:
        if self.max_usd is None and self.max_tokens is None:
            raise ValueError("a budget needs `max_usd`, `max_tokens` or both")
        return self


class ChatSettings(Section):
    """What a chat's session gets. None leaves it to the server."""

    agent: str | None = None
    """The agent. An external one needs a `workspace`."""
    model: str | None = None
    """The model."""
    instructions: str | None = None
    """The instructions."""
    workspace: UserPath | None = None
    """The folder that the agent works in."""
    sandbox: Annotated[SandboxMode, BeforeValidator(lowered)] | None = None
    """The sandbox."""
    approval: Annotated[Literal["ask", "auto"], BeforeValidator(lowered)] = "ask"
    """`auto` needs a `sandbox` other than `off`."""
    limits: Limits | None = None
    budget: BudgetSettings | None = None
    reset: ResetSettings | None = None


class ChatRule(ChatSettings):
    """Settings for the chats whose id fits `chat`, which may be a glob. What it leaves out is the bridge's."""

    chat: PlatformId
    """A chat's id, or a glob. The first rule that fits counts."""


class BridgeSettings(ChatSettings):
    """One chat app, `telegram`, `slack` or `discord`, and what each of its chats' sessions gets."""

    token_env: Variable | None = None
    """The variable with the bot's token, by default such as `TELEGRAM_BOT_TOKEN`. Tools and agents do not get it."""
    app_token_env: Variable = "SLACK_APP_TOKEN"
    """The same for Slack's Socket Mode."""
    api_url: BaseUrl | None = None
    """The address of the platform's API, if it is not the usual one."""
    allow: tuple[Annotated[PlatformId, AfterValidator(_sender_id)], ...] = ()
    """The ids of senders who need no pairing."""
    models: tuple[str, ...] | None = None
    """The models that chats may use besides the ones named here. By default, all."""
    tools: tuple[str, ...] = ()
    """Tools that are granted besides the built-in ones, such as an MCP server's."""
    rules: tuple[ChatRule, ...] = ()

    @model_validator(mode="after")
    def _require_safe_chats(self) -> Self:
        places = ["", *(f" in the rule for {rule.chat}" for rule in self.rules)]
        for place, chat in zip(places, self.of_all_chats, strict=True):
            if chat.approval == "auto" and chat.sandbox in (None, "off"):
                raise ValueError(
                    f'`approval = "auto"`{place} would let a chat run any command on this machine. '
                    'Add `sandbox = "workspace"` beside it, or leave it out'
                )
            if chat.agent not in (None, "builtin") and not chat.workspace:
                raise ValueError(f"the agent {chat.agent}{place} needs a `workspace`")
        return self

    def token_variable(self, name: str) -> str:
        """The variable with the bot's token, for the bridge of this name."""
        return self.token_env or f"{name.upper()}_BOT_TOKEN"

    def secret_variables(self, name: str) -> list[str]:
        return [self.token_variable(name), *([self.app_token_env] if name == "slack" else [])]

    def for_chat(self, chat_id: str) -> ChatSettings:
        return self._under(self.rule_for(chat_id))

    def rule_for(self, chat_id: str) -> ChatRule | None:
        """The first rule that fits counts. A thread goes by its chat."""
        return next((rule for rule in self.rules if fnmatchcase(chat_id, rule.chat)), None)

    @property
    def of_all_chats(self) -> list[ChatSettings]:
        """The settings without a rule, and then with each."""
        return [self._under(rule) for rule in (None, *self.rules)]

    @property
    def needs(self) -> dict[str, list[str] | None]:
        """The grants that the bridge's key needs for all of its chats."""
        chats = self.of_all_chats
        workspaces = sorted({str(chat.workspace) for chat in chats if chat.workspace})
        named_models = {chat.model for chat in chats if chat.model}
        return {
            "workspaces": workspaces,
            "agents": sorted({chat.agent for chat in chats if chat.agent} - {"builtin"}),
            "tools": [*_TOOLS, *(_WORKSPACE_TOOLS if workspaces else ()), *self.tools],
            "models": None if self.models is None else sorted({*self.models, *named_models}),
        }

    def _under(self, rule: ChatRule | None) -> ChatSettings:
        ruled = rule.model_fields_set if rule else set()
        values = {name: getattr(rule if name in ruled else self, name) for name in ChatSettings.model_fields}
        return ChatSettings(**values)


def _plain_names(tables: Any) -> Any:
    return plain_keys(tables) if isinstance(tables, dict) else tables


Bridges = Annotated[dict[BridgeName, BridgeSettings], BeforeValidator(_plain_names)]
