"""How servers that speak the same wire differ, and how a refusal teaches us a difference."""

import re
from dataclasses import dataclass, replace
from typing import Any

from respool.models.providers import Route
from respool.safe_json import JsonObject, as_text

_NINE_ALPHANUMERICS = r"[A-Za-z0-9]{9}"


@dataclass(frozen=True, slots=True)
class Dialect:
    """What one server accepts and demands, beyond its wire."""

    call_id_pattern: str = r"[\w.:-]{1,40}"
    needs_plain_call_names: bool = False
    # An assistant turn must stand between a user's message and an earlier one, or a tool's.
    alternates: bool = False
    takes_extras_back: bool = True
    takes_sampling: bool = True
    obeys_tool_choice: bool = True
    takes_forced_calls: bool = True
    thinks_when_forced: bool = True
    always_thinks: bool = False
    takes_root_combinators: bool = True
    takes_strict_tools: bool = True
    limits_strict_tools: bool = False
    # On OpenAI's wires, where most servers cache without being asked.
    needs_cache_markers: bool = False
    caches_automatically: bool = True
    takes_cache_markers: bool = True
    calls_in_parallel: bool = True
    reuses_connections: bool = True
    output_cap: int | None = None
    # Those of `_OPTIONAL_FIELDS` that it refuses.
    unknown_fields: frozenset[str] = frozenset()

    # Chat Completions
    max_tokens_field: str = "max_tokens"
    needs_reasoning_content: bool = False
    has_refused_reasoning_content: bool = False
    needs_thought_signature: bool = False
    takes_empty_content: bool = True
    takes_stream_options: bool = True
    takes_openai_hints: bool = False
    takes_file_urls: bool = False

    # Anthropic Messages
    thinks_on_a_budget: bool = False
    thinks_between_tools: bool = False

    # Responses
    encrypts_reasoning: bool = True
    summarises_reasoning: bool = True
    # Two facts and not one switch, which a gateway that wavers between backends would flip for ever.
    has_refused_item_ids: bool = False
    has_demanded_item_ids: bool = False
    has_refused_statuses: bool = False
    has_demanded_statuses: bool = False

    @property
    def can_force_a_call(self) -> bool:
        return self.takes_forced_calls and (self.thinks_when_forced or not self.always_thinks)

    @property
    def fills_reasoning_content(self) -> bool:
        """Other hosts of DeepSeek's models may refuse the field that its own API demands."""
        return self.needs_reasoning_content and not self.has_refused_reasoning_content

    @property
    def takes_item_ids(self) -> bool:
        return self.has_demanded_item_ids or not self.has_refused_item_ids


DIALECTS = {
    "generic": Dialect(),
    "openai": Dialect(
        max_tokens_field="max_completion_tokens",
        takes_openai_hints=True,
        unknown_fields=frozenset({"top_k", "provider"}),
    ),
    "deepseek": Dialect(needs_reasoning_content=True),
    "gemini": Dialect(alternates=True, needs_thought_signature=True),
    "mistral": Dialect(call_id_pattern=_NINE_ALPHANUMERICS, alternates=True),
    "llama.cpp": Dialect(alternates=True, obeys_tool_choice=False, reuses_connections=False),
    "ollama": Dialect(obeys_tool_choice=False, takes_forced_calls=False),
}

_FAMILIES = {"deepseek": "deepseek", "gemini": "gemini", "mistral": "stral|mixtral"}

_UNKNOWN = (
    "unknown|unrecogni[sz]ed|unsupported|not (supported|permitted|allowed)|extra.(input|forbid)|unexpected"
)

# Fields that only some servers know, by their names on the wires. A request can do without them.
_OPTIONAL_FIELDS = (
    *("stop", "stop_sequences", "seed", "top_k", "presence_penalty", "frequency_penalty"),
    *("service_tier", "safety_identifier", "metadata", "provider", "max_tool_calls"),
)
# Several are ordinary words too. A field's name is quoted, or ends a path, or stands in a list.
_FIELD_NAME = re.compile(rf"""(?:^|['"`.]|[:,] )({"|".join(_OPTIONAL_FIELDS)})(?=$|['"`:,.\\])""")
# One request's bad value must not take the field away from all the others.
_ABOUT_A_VALUE = r"\b(value|keys?|variant|enum)\b"

_OUTPUT_CAP = re.compile(
    r"(?:\d+ > |at most |less than or equal to |limit of |\[1, ?|\(inclusive\) to )`?([1-9]\d{0,8})\b( \(exclusive)?"
)

# The first lesson whose patterns all match, and that changes something, is applied.
# All lessons that set a field give it the same value, so none undoes another and they run out.
_LESSONS: list[tuple[tuple[str, ...], dict[str, Any]]] = [
    (("max_completion_tokens", "max_tokens"), {"max_tokens_field": "max_completion_tokens"}),
    (("stream_options",), {"takes_stream_options": False}),
    (
        ("reasoning_content", "missing|must be (passed|sent|returned|present)|required"),
        {"needs_reasoning_content": True},
    ),
    (("thought.?signature",), {"needs_thought_signature": True}),
    (("call.?id", r"\b9\b"), {"call_id_pattern": _NINE_ALPHANUMERICS, "alternates": True}),
    (("alternate|role .?user.? after role .?tool",), {"alternates": True}),
    ((r"(input|messages)\S*\.name\b", "pattern"), {"needs_plain_call_names": True}),
    (("temperature|top_p", "deprecated|extra.input"), {"takes_sampling": False}),
    (
        (r"adaptive\W+(thinking )?(is not supported|found)|support the effort param",),
        {"thinks_on_a_budget": True},
    ),
    (("between_tools", "turn thinking off"), {"thinks_between_tools": True}),
    ((r"thinking.type.disabled\W+is not supported|reasoning is mandatory",), {"always_thinks": True}),
    (("tool_choice", "not (supported for|compatible with) this model"), {"takes_forced_calls": False}),
    (("thinking may not be enabled when tool_choice",), {"thinks_when_forced": False}),
    (("anyOf", "at the top level"), {"takes_root_combinators": False}),
    (
        (
            "grammar is too large|too complex for compilation|too many (strict|optional param|parameters with)",
        ),
        {"takes_strict_tools": False},
    ),
    (("cache_control", _UNKNOWN), {"caches_automatically": False}),
    (("cache_control", _UNKNOWN), {"takes_cache_markers": False}),
    ((r"encrypted.content\W+is not supported",), {"encrypts_reasoning": False}),
    ((r"reasoning.summar", f"verified|{_UNKNOWN}"), {"summarises_reasoning": False}),
    ((r"item with id \S+ not found|unknown parameter\W+input\S*\.id\b",), {"has_refused_item_ids": True}),
    ((r"missing required parameter\W+input\S*\.id\b",), {"has_demanded_item_ids": True}),
    ((r"unknown parameter\W+input\S*\.status\b",), {"has_refused_statuses": True}),
    ((r"missing.{0,30}input\S*\.status\b",), {"has_demanded_statuses": True}),
    (("reasoning_content", _UNKNOWN), {"has_refused_reasoning_content": True, "takes_extras_back": False}),
    (("content", "empty"), {"takes_empty_content": False}),
    (("message|reasoning", _UNKNOWN), {"takes_extras_back": False}),
]


def of(route: Route, card: JsonObject) -> Dialect:
    """The dialect to begin with. `card` is the provider's own description of the model."""
    named = route.provider.dialect or _server_behind(card)
    dialect = DIALECTS[named] if named else guess(route.model)
    is_openrouter = route.provider.name == "openrouter" or "//openrouter.ai/" in route.provider.url
    is_claude = "claude" in route.model.lower()
    if is_claude or route.provider.wire == "anthropic":
        dialect = replace(dialect, takes_root_combinators=False, limits_strict_tools=True)
    return replace(dialect, takes_file_urls=is_openrouter, needs_cache_markers=is_openrouter and is_claude)


def _server_behind(card: JsonObject) -> str | None:
    """Ollama lists a model as `[NAMESPACE/]NAME:TAG`, and its namespace, by default `library`, as its owner."""
    name, owner = as_text(card.get("id")), as_text(card.get("owned_by"))
    if owner == "llamacpp":
        return "llama.cpp"
    is_in_namespace = bool(owner) and f"{owner}/" in name and ":" in name
    return "ollama" if owner in ("library", "ollama") or is_in_namespace else None


def guess(model: str) -> Dialect:
    """The dialect that a model's name hints at. A gateway passes its maker's rules on."""
    families = (name for name, pattern in _FAMILIES.items() if re.search(pattern, model, re.IGNORECASE))
    return DIALECTS[next(families, "generic")]


def learn(dialect: Dialect, refusal: str) -> Dialect | None:
    """A dialect that avoids what `refusal` complains of, if we know one."""
    if unknown := _refused_fields(refusal) - dialect.unknown_fields:
        return replace(dialect, unknown_fields=dialect.unknown_fields | unknown)
    for patterns, changes in _LESSONS:
        applies = all(re.search(pattern, refusal, re.IGNORECASE) for pattern in patterns)
        if applies and (learnt := replace(dialect, **changes)) != dialect:
            return learnt
    return None


def _refused_fields(refusal: str) -> set[str]:
    is_unknown = re.search(f"{_UNKNOWN}|deprecated", refusal, re.IGNORECASE)
    if not is_unknown or re.search(_ABOUT_A_VALUE, refusal, re.IGNORECASE):
        return set()
    return set(_FIELD_NAME.findall(refusal))


def learn_output_cap(dialect: Dialect, refusal: str) -> Dialect | None:
    """A dialect that knows the most output tokens that `refusal` allows, unless `dialect` already has a cap."""
    named = _OUTPUT_CAP.search(refusal)
    if named is None or dialect.output_cap is not None:
        return None
    return replace(dialect, output_cap=int(named[1]) - bool(named[2]))
