"""Claude Code's running totals. They hold calls that it reports in no other way, such as a summary's or a search's."""

from collections.abc import Iterable

from respool.history.usage import Inference, Terms, Usage, usage_of
from respool.safe_json import JsonObject, as_count, as_object

_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")


def totals_in(by_model: JsonObject) -> list[Inference]:
    """Read a `modelUsage`. A name in it may end in the size of its window, as in `[1m]`."""
    totals = []
    for name, value in by_model.items():
        counts = as_object(value)
        written = as_count(counts.get("cacheCreationEphemeral1hInputTokens"))
        terms = Terms(written, as_count(counts.get("webSearchRequests")))
        totals.append(Inference(name.partition("[")[0], usage_of(counts, *_COUNTS), terms))
    return totals


def unexplained(totals: list[Inference], known: list[Inference]) -> list[Inference]:
    """What `totals` hold beyond the `known` calls, for each model, the largest first.

    A total may name a model in another way than a call does. Then all of it goes to the likeliest model.
    """
    models = dict.fromkeys(each.model for each in totals)
    rests = [
        _rest(model, _made_by(model, totals, models), _made_by(model, known, models)) for model in models
    ]
    rests = sorted((each for each in rests if each.usage), key=lambda each: -usage_in([each]).prompt)
    if not rests:
        return []
    whole = _rest(rests[0].model, totals, known)
    if whole.usage is None:
        return []
    return rests if usage_in(rests) == whole.usage else [whole]


def usage_in(calls: Iterable[Inference]) -> Usage:
    return sum((each.usage or Usage() for each in calls), Usage())


def _made_by(model: str, calls: list[Inference], models: Iterable[str]) -> list[Inference]:
    """A call's model may have a date behind the name that its total has."""
    longer = tuple(each for each in models if len(each) > len(model))
    return [each for each in calls if each.model.startswith(model) and not each.model.startswith(longer)]


def _rest(model: str, totals: list[Inference], known: list[Inference]) -> Inference:
    usage = usage_in(totals).beyond(usage_in(known))
    written = sum(each.terms.cache_write_1h for each in totals) - sum(
        each.terms.cache_write_1h for each in known
    )
    searches = sum(each.terms.web_searches for each in totals) - sum(
        each.terms.web_searches for each in known
    )
    # Totals do not say where a call ran. That is a setting of the account, which the known calls show.
    is_us_only = any(each.terms.is_us_only for each in known)
    terms = Terms(max(written, 0), max(searches, 0), is_us_only=is_us_only, longest_prompt=0)
    return Inference(model, usage if usage != Usage() else None, terms)
