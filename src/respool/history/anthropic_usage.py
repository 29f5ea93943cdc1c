"""The `usage` of a message of Anthropic's API, which our own wire and Claude Code both report."""

from dataclasses import replace

from respool.history.usage import Inference, Terms, Usage
from respool.safe_json import JsonObject, as_count, as_object, as_objects, as_text

_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_OWN_ITERATIONS = ("message", "fallback_message")


def updated(known: JsonObject, later: JsonObject) -> JsonObject:
    """Join two reports of one message. Counts are running totals, and a later report may leave one out or say 0."""
    joined = dict(known)
    for name, value in later.items():
        if isinstance(value, dict):
            joined[name] = updated(as_object(known.get(name)), value)
        elif value:
            joined[name] = value
    return joined


def inferences_in(reported: JsonObject, model: str) -> list[Inference]:
    """The message's own inference, and then those that its counts leave out.

    Those are an advisor's, a compaction's, and the attempts of models that declined before another answered.
    """
    iterations = as_objects(reported.get("iterations"))
    fallback = next((each for each in iterations if each.get("type") == "fallback_message"), None)
    own_prompts, others = [], []
    for iteration in iterations:
        usage = _usage(iteration)
        was_declined = fallback is not None and iteration.get("model") not in (None, fallback.get("model"))
        if usage and iteration.get("type") in _OWN_ITERATIONS and not was_declined:
            own_prompts.append(usage.prompt)
        elif usage:
            others.append(_other_inference(iteration, usage, reported, model))
    terms = _terms(reported, reported)
    if len(own_prompts) > 1:
        terms = replace(terms, longest_prompt=max(own_prompts))
    return [Inference(model, _usage(reported), terms), *others]


def _other_inference(iteration: JsonObject, usage: Usage, reported: JsonObject, model: str) -> Inference:
    terms = _terms(iteration, reported)
    if iteration.get("type") == "compaction":
        return Inference(model, usage, terms, "summary")
    # The speed is that of the model that answered. A refusal before any output is billed only in some categories.
    may_be_free = iteration.get("type") == "message" and not usage.output
    terms = replace(terms, speed=None, may_be_free=may_be_free)
    return Inference(as_text(iteration.get("model")) or model, usage, terms)


def _usage(counts: JsonObject) -> Usage | None:
    fresh, cache_read, cache_write, output = (as_count(counts.get(name)) for name in _COUNTS)
    by_lifetime = sum(map(as_count, as_object(counts.get("cache_creation")).values()))
    thinking = as_count(as_object(counts.get("output_tokens_details")).get("thinking_tokens"))
    usage = Usage(fresh, cache_read, cache_write or by_lifetime, output, thinking)
    return usage if any(usage.counts) else None


def _terms(counts: JsonObject, reported: JsonObject) -> Terms:
    """The priority tier is paid for by a contract, and has no prices of its own."""
    speed = as_text(reported.get("speed"))
    return Terms(
        cache_write_1h=as_count(as_object(counts.get("cache_creation")).get("ephemeral_1h_input_tokens")),
        web_searches=as_count(as_object(counts.get("server_tool_use")).get("web_search_requests")),
        speed=None if speed in ("", "standard") else speed,
        service_tier="batch" if reported.get("service_tier") == "batch" else None,
        is_us_only=reported.get("inference_geo") == "us",
    )
