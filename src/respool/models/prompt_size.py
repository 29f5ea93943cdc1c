"""How long a request's prompt was, by its provider's count."""

from respool.models.draft import Draft, DraftPart
from respool.safe_json import as_object, as_text


def prompt_size(draft: Draft) -> int | None:
    """None if that is unknown.

    A provider that runs a tool calls its model again, or adds what it found to the prompt, and reports the sum.
    """
    if draft.usage is None:
        return None
    if draft.terms.longest_prompt:
        return draft.terms.longest_prompt
    has_inner_steps = draft.terms.web_searches or any(map(_is_from_hosted_tool, draft.parts))
    return None if has_inner_steps else draft.usage.prompt


def _is_from_hosted_tool(part: DraftPart) -> bool:
    """Wires keep such a tool's call or result whole, as a reasoning part. On the chat wire only citations tell."""
    if part.kind != "reasoning":
        return bool(part.annotations)
    kind = as_text((as_object(part.extra.get("block")) or part.extra).get("type"))
    return kind.endswith(("_call", "tool_use", "tool_result"))
