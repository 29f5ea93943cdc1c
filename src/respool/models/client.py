"""Calls a model, with a charge for every attempt that may have been billed."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from aiohttp import ClientResponse

from respool import tracing
from respool.config import Settings
from respool.context.tokens import prose_tokens
from respool.history.entries import AssistantMessage, Stop, are_large
from respool.history.ids import ItemIds
from respool.history.immutable import immutable, replace
from respool.history.usage import Charge, Inference
from respool.long_json import LONG_BYTES
from respool.models import dialects, embeddings
from respool.models.draft import AnswerTooLong, Draft
from respool.models.embedded import EmbeddedModels
from respool.models.errors import Fault, ModelError
from respool.models.failover import Failover
from respool.models.profiles import Profile, Profiles
from respool.models.providers import LOCAL, UPSTREAM, Provider, Route
from respool.models.request import Request
from respool.models.router import Router
from respool.models.transport import NotAccepted, Transport
from respool.models.wires import WIRES, encoded
from respool.models.wires.base import StreamReader
from respool.models.wires.turns import WireTarget
from respool.safe_json import JsonObject, cleaned

Bill = Callable[[Charge], None]
# What a call is made within. It is given what the call's charge would be if its server died.
Calling = Callable[[Charge], AbstractAsyncContextManager[None]]

_NO_SUCH_ROUTE = (404, 405, 501)
# Messages that go as their client wrote them are far cheaper to encode than others.
_QUICK_TO_PASS_ON_BYTES = 2**21


def unrecorded(call: Charge) -> AbstractAsyncContextManager[None]:
    return nullcontext()


class Models:
    """The client for all models, hosted and embedded. Each method calls one route, and `failover` tries again."""

    def __init__(self, settings: Settings, router: Router, embedded: EmbeddedModels) -> None:
        self.router = router
        self._embedded = embedded
        self.failover = Failover(settings, router)
        self._transport = Transport(settings.stall_seconds)
        self.profiles = Profiles(settings, self._transport, embedded)

    async def close(self) -> None:
        await self._transport.close()

    async def call(self, route: Route, request: Request, draft: Draft, bill: Bill) -> AssistantMessage:
        """Stream an answer into `draft`. If this raises or is cancelled, `draft` holds what did arrive.

        A refusal that teaches us something of the server's dialect is followed by a request that avoids it.
        """
        profile = await self.profiles.of(route)
        draft.route, draft.is_limited = route.id, True
        dialect = profile.dialect
        while True:
            try:
                message = await self._traced(route, request, draft, replace(profile, dialect=dialect), bill)
            except ModelError as error:
                draft.replying_since = None
                learnt = _adapted_dialect(error, dialect, request, draft)
                if not (learnt and await _would_help(learnt, dialect, route, request)):
                    raise _attributed(error, route) from None
                dialect = learnt
                draft.restart()
            else:
                profile.dialect = dialect
                return message

    async def count_tokens(self, route: Route, request: Request) -> JsonObject | None:
        """The provider's own count, for a request that it gets as it was written. None if it offers none.

        Nor does one that is down, if a fallback could answer the request.
        """
        provider, verbatim = route.provider, request.setup.verbatim_on("anthropic")
        if verbatim is None or provider.wire != verbatim.wire or not self.failover.admits(route):
            return None
        wire = WIRES[provider.wire]
        body = await _encoded_aside(route, request, (await self.profiles.of(route)).dialect)
        url, headers = (
            f"{provider.url}{wire.path}/count_tokens",
            wire.headers(provider.key) | verbatim.headers,
        )
        counted = Draft(ItemIds(""))
        try:
            response = await self._transport.post(url, headers, body)
            await self._transport.read(
                response, _Watched(wire.reader(counted, request), counted, keeps_frames=True)
            )
        except AnswerTooLong:
            return None
        except ModelError as error:
            has_fallback = error.fault.is_outage and route in self.router.fallbacks
            if error.provider_status in _NO_SUCH_ROUTE or has_fallback:
                return None
            raise _attributed(error, route) from None
        return next((cleaned(frame) for frame in counted.frames if "input_tokens" in frame), None)

    async def embed(self, route: Route, body: bytes, bill: Bill) -> bytes:
        """Send `body` to the provider's `/embeddings`, and return its reply as it is."""
        profile = await self.profiles.of(route)
        try:
            with _span("embeddings", route) as span:
                return await embeddings.attempt(
                    self._transport, route, body, profile.price, span.billing(bill)
                )
        except ModelError as error:
            raise _attributed(error, route) from None

    async def _traced(
        self, route: Route, request: Request, draft: Draft, profile: Profile, bill: Bill
    ) -> AssistantMessage:
        with _span("chat", route) as span:
            span.asked(request.setup.instructions, request.messages, request.setup.options)
            stop = await self._attempt(route, request, draft, profile, span.billing(bill))
            message = draft.message(route.id, stop)
            span.answered(
                message, is_streamed=_is_streamed(route, request), first_chunk_at=draft.replying_since
            )
        return message

    async def _attempt(
        self, route: Route, request: Request, draft: Draft, profile: Profile, bill: Bill
    ) -> Stop:
        provider = await self._reachable(route)
        wire = WIRES[provider.wire]
        verbatim = request.setup.verbatim_on(provider.wire)
        body = await _encoded_aside(route, request, profile.dialect)
        headers = wire.headers(provider.key) | (verbatim.headers if verbatim else {})
        if not profile.dialect.reuses_connections:
            headers["Connection"] = "close"
        may_be_billed, has_failed = True, False
        try:
            response = await self._transport.post(
                provider.url + wire.path, headers, body, may_stall=not _is_streamed(route, request)
            )
            reader = _Watched(wire.reader(draft, request), draft, keeps_frames=verbatim is not None)
            await self._read(response, reader)
        except ModelError as error:
            has_failed = True
            was_refused = isinstance(error, NotAccepted) or error.fault is not Fault.CUT_OFF
            may_be_billed = bool(draft.parts or draft.usage) or not was_refused
            if not (draft.stop and error.fault is Fault.CUT_OFF):  # a whole answer survives a rude ending
                raise
        finally:
            if may_be_billed:
                own = self._charge(route, profile, Inference("", draft.usage, draft.terms))
                if not (draft.usage and draft.stop) and (draft.parts or not has_failed):
                    own = replace(own, seen_output=sum(prose_tokens(part.text) for part in draft.parts))
                is_listed = draft.cost_usd is None or profile.has_configured_price
                bill(own if is_listed else replace(own, cost_usd=draft.cost_usd))
                for call in draft.side_calls:
                    bill(self._charge(route, profile, call))
        return _stop(draft, request, profile.window)

    async def _read(self, response: ClientResponse, watched: "_Watched") -> None:
        """Read a reply as far as the limits on an answer allow."""
        draft = watched.draft
        try:
            await self._transport.read(response, watched)
        except AnswerTooLong as error:
            if draft.stop:  # it was cut already, or is whole and survives what follows it
                return
            if error.start and not (draft.frames and draft.was_shown):
                draft.frames.clear()
                with suppress(AnswerTooLong):
                    watched.reader.read(error.start)
            draft.cut(str(error))
        finally:
            draft.drop_oversized_extras()

    def _charge(self, route: Route, profile: Profile, call: Inference) -> Charge:
        is_own = call.model in ("", route.model)
        price = profile.price if is_own else self.profiles.price_by_name(call.model)
        cost = price(call.usage, call.terms) if call.usage else None
        return Charge(route.name if is_own else call.model, call.usage, cost, call.purpose)

    async def _reachable(self, route: Route) -> Provider:
        if route.provider.name != LOCAL:
            return route.provider
        engine = await self._embedded.engine(route.model)
        return replace(route.provider, url=engine.url, key=engine.key)


@immutable
class _Watched:
    """A reader that tells its draft of each frame."""

    reader: StreamReader
    draft: Draft
    keeps_frames: bool

    def read(self, frame: JsonObject) -> None:
        self.reader.read(frame)
        if self.keeps_frames:
            self.draft.frames.append(frame)
        self.draft.replying_since = self.draft.replying_since or time.monotonic()
        self.draft.on_frame()

    def end(self, *, saw_done: bool) -> None:
        self.reader.end(saw_done=saw_done)


def _span(operation: str, route: Route) -> tracing.Span:
    """An upstream has no name but that of the API which it speaks."""
    provider = route.provider
    api = "anthropic" if provider.wire == "anthropic" else "openai"
    name = api if provider.name == UPSTREAM else provider.name
    return tracing.current().model_call(operation, name, route.model, provider.url)


def _is_streamed(route: Route, request: Request) -> bool:
    verbatim = request.setup.verbatim_on(route.provider.wire)
    return verbatim is None or bool(verbatim.body.get("stream"))


def _encoded(route: Route, request: Request, dialect: dialects.Dialect, *, is_long: bool = False) -> bytes:
    return encoded(route.provider.wire, request, WireTarget(route.id, route.model, dialect, is_long))


async def _encoded_aside(route: Route, request: Request, dialect: dialects.Dialect) -> bytes:
    new = request.messages[len(request.prefix.messages) :]
    room = LONG_BYTES - len(request.prefix.encoded) - len(request.setup.instructions or "")
    is_passed_on = request.setup.verbatim_on(route.provider.wire) is not None
    if room > 0 and not (are_large(new, _QUICK_TO_PASS_ON_BYTES) if is_passed_on else are_large(new)):
        return _encoded(route, request, dialect)
    return await asyncio.to_thread(
        lambda: _encoded(route, request, dialect, is_long=room <= 0 or are_large(new, room))
    )


async def _would_help(
    learnt: dialects.Dialect, known: dialects.Dialect, route: Route, request: Request
) -> bool:
    """Most lessons change nothing in a request that is passed on as it was written."""
    if request.setup.verbatim_on(route.provider.wire) is None:
        return True
    return await _encoded_aside(route, request, learnt) != await _encoded_aside(route, request, known)


def _stop(draft: Draft, request: Request, window: int | None) -> Stop:
    if draft.stop is None:
        raise ModelError(Fault.CUT_OFF, "its stream ended before the answer was finished")
    is_full = window and draft.usage and draft.usage.prompt >= 0.98 * window
    if draft.stop is Stop.LENGTH and not draft.parts and is_full:
        raise ModelError(Fault.OVERFLOW, "the prompt left no room for an answer")
    # Some servers close a call that the limit cut short, and report an ordinary finish.
    limit = request.setup.options.max_output_tokens
    ends_in_call = draft.parts and draft.parts[-1].kind == "call"
    if ends_in_call and limit and draft.usage and draft.usage.output >= limit:
        return Stop.LENGTH
    return draft.stop


def _adapted_dialect(
    error: ModelError, dialect: dialects.Dialect, request: Request, draft: Draft
) -> dialects.Dialect | None:
    """A dialect that avoids the error, if there is one. Each lesson applies once, which bounds these retries."""
    if draft.was_shown:
        return None
    if error.fault is Fault.OUTPUT_CAP and request.setup.options.max_output_tokens is None:
        return dialects.learn_output_cap(dialect, error.message)
    is_about_form = error.fault in (Fault.REJECTED, Fault.SIGNATURE, Fault.UNAVAILABLE)
    return dialects.learn(dialect, error.message) if is_about_form else None


def _attributed(error: ModelError, route: Route) -> ModelError:
    """Say who failed. Providers echo keys in their errors, and this message is shown and stored."""
    reason = error.message.replace(route.provider.key, "[key]") if route.provider.key else error.message
    return ModelError(
        error.fault,
        f"The provider of {route.name} failed: {reason}",
        retry_after=error.retry_after,
        window=error.window,
        provider_status=error.provider_status,
    )
