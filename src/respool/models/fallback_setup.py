"""Adapts a request's setup to a fallback. Its client wrote it for another model, and cannot know this one's rules."""

from dataclasses import replace

from respool.history.runs import Notice
from respool.models import dialects
from respool.models.errors import Fault, ModelError
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Setup, Verbatim
from respool.safe_json import as_count, as_object

_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")


class FallbackSetups:
    """The changes that one run's fallbacks need."""

    def __init__(self) -> None:
        # Those that refused the request as its client wrote it.
        self._translated: set[Route] = set()

    def adapt(self, route: Route, profile: Profile, setup: Setup) -> tuple[Setup, list[Notice]]:
        """`setup` as `route` can take it, and a warning if its limit on output was lowered."""
        if setup.verbatim and route in self._translated:
            setup = replace(setup, verbatim=replace(setup.verbatim, was_refused=True))
        asked = setup.options.max_output_tokens
        # No budget keeps more than half of a window free for the answer.
        caps = (profile.dialect.output_cap, profile.window and profile.window // 2)
        cap = min(filter(None, caps), default=None)
        if not (asked and cap and cap < asked):
            return setup, []
        options = replace(setup.options, max_output_tokens=cap)
        verbatim = _limited(setup.verbatim, cap) if setup.verbatim else None
        message = f"The limit on output tokens was sent as {cap}: {route.name} has no room for more."
        notice = Notice("field_changed:max_output_tokens", message)
        return replace(setup, options=options, verbatim=verbatim), [notice]

    def learn(self, route: Route, profile: Profile, sent: Setup, refusal: ModelError) -> bool:
        """Whether `adapt` will now give a setup that may avoid the refusal of `sent`."""
        if refusal.fault is Fault.OUTPUT_CAP:
            profile.dialect = dialects.learn_output_cap(profile.dialect, refusal.message) or profile.dialect
            cap, limit = profile.dialect.output_cap, sent.options.max_output_tokens
            return bool(cap and limit and cap < limit)
        if refusal.fault in (Fault.REJECTED, Fault.SIGNATURE) and sent.verbatim_on(route.provider.wire):
            self._translated.add(route)
            return True
        return False


def _limited(verbatim: Verbatim, cap: int) -> Verbatim:
    body = verbatim.body | {name: cap for name in _LIMIT_FIELDS if verbatim.body.get(name)}
    thinking = as_object(body.get("thinking"))
    if as_count(thinking.get("budget_tokens")) >= cap:  # it must be below the limit
        body["thinking"] = thinking | {"budget_tokens": cap - 1}
    return replace(verbatim, body=body)
