"""Gets an answer although a call fails: from the model's fallbacks, in order, and by retries within a bound."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar

from respool.config import Settings
from respool.errors import InvalidRequest, RespoolError
from respool.history.progress import Retry
from respool.history.runs import FALLBACK_USED, Notice
from respool.models.breaker import Breaker
from respool.models.draft import Draft
from respool.models.errors import ModelError
from respool.models.providers import Route
from respool.models.router import Router

T = TypeVar("T")

# Hears of each retry before its wait, and of None once there is an answer.
OnRetry = Callable[[Retry | None], None]

# The waits before retries. The last one repeats.
BACKOFF_SECONDS = (0.5, 2.0, 8.0)
_JITTER = 0.25


def unheard(retry: Retry | None) -> None:
    """The listener for retries that nobody watches."""


@dataclass(slots=True)
class Attempt:
    """One try at one route. `notice` says why, if that is a fallback.

    Whoever makes the call sets `draft`, unless an answer that breaks off may simply be thrown away.
    """

    route: Route
    notice: Notice | None = None
    draft: Draft | None = None


class Failover:
    """Makes attempts until one answers. `outcomes` counts them by model, and by `answered` or the error's code."""

    def __init__(self, settings: Settings, router: Router) -> None:
        self._settings = settings
        self._router = router
        chained = (route for first, others in router.fallbacks.items() for route in (first, *others))
        self.breakers = {route: Breaker(route.name, settings.cooldown_seconds) for route in chained}
        self.outcomes: Counter[tuple[str, str]] = Counter()
        # Callers choose names, so only those of the settings are counted apart.
        self._named = {*map(router.route, router.named_models()), *self.breakers}

    async def answer(
        self, route: Route, ask: Callable[[Attempt], Awaitable[T]], on_retry: OnRetry = unheard
    ) -> T:
        """What `ask` gets from `route`, or else from a fallback. Nothing waits while a route is still untried."""
        routes = self._router.chain(route)
        errors: dict[Route, RespoolError] = {}
        failed_this_round: set[Route] = set()
        backoff = _Backoff(self._settings, on_retry)
        while routes:
            choices = [each for each in routes if self.admits(each)] or routes
            chosen = next((each for each in choices if each not in failed_this_round), None)
            if chosen is None and await backoff.wait(_soonest([errors[each] for each in choices])):
                failed_this_round.clear()
                continue
            # The last hope is a route that was left alone.
            chosen = chosen or next((each for each in routes if each not in errors), None)
            if chosen is None:
                break
            attempt = Attempt(chosen, None if chosen == route else _why(chosen, route, errors.get(route)))
            try:
                answer = await self._counted(attempt, ask)
            except (ModelError, InvalidRequest) as error:
                is_outage = isinstance(error, ModelError) and error.fault.is_outage
                # What a fallback cannot take says nothing against the request.
                if (attempt.draft and attempt.draft.was_shown) or (chosen == route and not is_outage):
                    raise
                errors[chosen] = error
                failed_this_round.add(chosen)
                if not _may_pass(error) or (attempt.draft and attempt.draft.has_answer):
                    routes.remove(chosen)
            else:
                on_retry(None)
                return answer
        raise _all_failed(errors)

    def admits(self, route: Route) -> bool:
        """False while `route` is left alone."""
        return route not in self.breakers or self.breakers[route].admits

    async def _counted(self, attempt: Attempt, ask: Callable[[Attempt], Awaitable[T]]) -> T:
        route = attempt.route
        name = route.name if route in self._named else "other"
        try:
            with self.breakers[route].call() if route in self.breakers else nullcontext():
                answer = await ask(attempt)
        except ModelError as error:
            self.outcomes[name, error.fault] += 1
            raise
        self.outcomes[name, "answered"] += 1
        return answer


class _Backoff:
    """The waits of one call's retries. None ends later than `retry_seconds` after the first began."""

    def __init__(self, settings: Settings, on_retry: OnRetry) -> None:
        self._settings = settings
        self._on_retry = on_retry
        self._retries = 0
        self._began: float | None = None

    async def wait(self, error: ModelError) -> bool:
        """False, at once, if there is to be no further retry."""
        now = time.monotonic()
        self._began = self._began or now
        if error.retry_after is None:
            least = BACKOFF_SECONDS[min(self._retries, len(BACKOFF_SECONDS) - 1)]
        else:
            least = error.retry_after
        left = self._settings.retry_seconds - (now - self._began)
        if self._retries >= self._settings.retries or least > left:
            return False
        self._retries += 1
        # Those who failed together must not come back together.
        seconds = min(least + random.uniform(0, _JITTER) * min(least, BACKOFF_SECONDS[-1]), left)
        self._on_retry(Retry(error.message, self._retries, self._settings.retries, seconds))
        await asyncio.sleep(seconds)
        return True


def _may_pass(error: RespoolError) -> bool:
    return isinstance(error, ModelError) and error.fault.may_pass


def _soonest(errors: list[RespoolError]) -> ModelError:
    """The outage that should end first. The model that was asked for has had one, or a fallback that may pass."""
    outages = [error for error in errors if isinstance(error, ModelError) and error.fault.is_outage]
    return min(outages, key=lambda error: (not error.fault.may_pass, error.retry_after or 0))


def _why(fallback: Route, asked: Route, error: RespoolError | None) -> Notice:
    reason = error.message if error else "That one has been failing, and is left alone for now."
    return Notice(FALLBACK_USED, f"{fallback.name} answered in place of {asked.name}. {reason}")


def _all_failed(errors: dict[Route, RespoolError]) -> ModelError:
    """One error with every route's reason, and with the status of the one that should recover first."""
    error = _soonest(list(errors.values()))
    reasons = [
        each.message if isinstance(each, ModelError) else f"{route.name} cannot take it: {each.message}"
        for route, each in errors.items()
    ]
    error.message = "; ".join([*(reason.rstrip(".") for reason in reasons[:-1]), reasons[-1]])
    if error.retry_after:
        error.message += f" (it asks for a wait of {error.retry_after:.0f} seconds)"
    return error
