"""How servers that speak the same wire differ, and how a refusal teaches us a difference."""

import re
from dataclasses import dataclass, replace
from typing import Any

_NINE_ALPHANUMERICS = r"[A-Za-z0-9]{9}"


@dataclass(frozen=True, slots=True)
class Dialect:
    call_id_pattern: str = r"[\w.:-]{1,40}"
    max_tokens_field: str = "max_tokens"
    # An assistant turn must stand between a user's message and an earlier one, or a tool's.
    alternates: bool = False
    needs_reasoning_content: bool = False
    needs_thought_signature: bool = False
    takes_empty_content: bool = True
    takes_extras_back: bool = True
    takes_stream_options: bool = True
    obeys_tool_choice: bool = True
    calls_in_parallel: bool = True
    reuses_connections: bool = True
    takes_openai_hints: bool = False


DIALECTS = {
    "generic": Dialect(),
    "openai": Dialect(max_tokens_field="max_completion_tokens", takes_openai_hints=True),
    "deepseek": Dialect(needs_reasoning_content=True),
    "gemini": Dialect(alternates=True, needs_thought_signature=True),
    "mistral": Dialect(call_id_pattern=_NINE_ALPHANUMERICS, alternates=True),
    "llama.cpp": Dialect(alternates=True, obeys_tool_choice=False, reuses_connections=False),
}

_FAMILIES = {"deepseek": "deepseek", "gemini": "gemini", "mistral": "stral|mixtral"}

_UNKNOWN = (
    "unknown|unrecogni[sz]ed|unsupported|not (supported|permitted|allowed)|extra.(input|forbid)|unexpected"
)

# The first lesson whose patterns all match, and that changes something, is applied.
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
    (("content", "empty"), {"takes_empty_content": False}),
    (("message|reasoning", _UNKNOWN), {"takes_extras_back": False}),
]


def guess(model: str) -> Dialect:
    """A gateway passes a maker's rules on, and the model's name is our only hint at them."""
    families = (name for name, pattern in _FAMILIES.items() if re.search(pattern, model, re.IGNORECASE))
    return DIALECTS[next(families, "generic")]


def learn(dialect: Dialect, refusal: str) -> Dialect | None:
    """A dialect that avoids what `refusal` complains of, if we know one."""
    for patterns, changes in _LESSONS:
        applies = all(re.search(pattern, refusal, re.IGNORECASE) for pattern in patterns)
        if applies and (learnt := replace(dialect, **changes)) != dialect:
            return learnt
    return None
