"""What a provider's finish reason means. Gateways pass their makers' words on, so all wires share one vocabulary."""

import re
from collections.abc import Sequence

from respool.history.entries import Stop
from respool.models.draft import Draft
from respool.models.errors import Fault, ModelError
from respool.text import clean, is_blank, one_line

WINDOW_FULL = "model_context_window_exceeded"

_DONE = {
    *("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call", "pause_turn", "compaction"),
}
_LENGTH = {"length", "max_tokens", "max_output_tokens", "model_length", WINDOW_FULL}
_FILTERED = {
    *("content_filter", "content_filtered", "refusal", "sensitive", "guardrail_intervened"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii", "model_armor"),
    *("image_safety", "image_recitation", "image_prohibited_content"),
}
_FAILED = re.compile(
    "error|abort|cancel|fail|timeout|malformed|unexpected_tool|too_many_tool|missing_thought|insufficient"
)


def stop_for(reasons: Sequence[str], draft: Draft) -> Stop | None:
    """How the answer in `draft` ended, or None if it failed. A reason that we do not know needs an answer beside it."""
    # Gemini says "function_call_filter: MALFORMED_FUNCTION_CALL".
    words = {word.strip() for reason in reasons for word in reason.lower().split(":")}
    if words & _FILTERED:
        return Stop.FILTERED
    if any(map(_FAILED.search, words)):
        return None
    if words & _LENGTH:
        return Stop.LENGTH
    return Stop.DONE if words <= _DONE or _has_answer(draft) else None


def failure(reasons: Sequence[str]) -> ModelError:
    """The error for reasons that are no stop. Another attempt may well succeed."""
    said = one_line(clean(", ".join(map(repr, dict.fromkeys(reasons)))), 200)
    return ModelError(Fault.UNAVAILABLE, f"it finished with {said}")


def _has_answer(draft: Draft) -> bool:
    said = (part for part in draft.parts if part.kind != "reasoning")
    return any(part.kind == "call" or not is_blank(part.text) for part in said)
