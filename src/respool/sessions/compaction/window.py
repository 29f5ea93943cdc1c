"""Decides when a run's context is compacted: before a request that is too large, and after one that was refused."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import orjson

from respool.config import CompactionSettings
from respool.context import excerpts, files, images
from respool.context.budget import MAX_DEFAULT_ANSWER, Budget, Meter, refuse_what_cannot_fit
from respool.context.masks import is_oversized
from respool.context.resent import as_sent
from respool.context.tokens import PROSE_BYTES, TOOL_OUTPUT_BYTES, prose_tokens
from respool.context.view import Context
from respool.history import entries
from respool.history.entries import AssistantMessage, Mask, Message, ToolResult
from respool.history.immutable import replace
from respool.history.parts import Image
from respool.history.runs import Notice
from respool.models.draft import Draft
from respool.models.errors import Fault, ModelError
from respool.models.fallback_setup import FallbackSetups
from respool.models.profiles import Profile
from respool.models.prompt_size import prompt_size
from respool.models.providers import Route
from respool.models.request import Request, Setup
from respool.models.wires.base import PRICED_TIERS
from respool.models.wires.unsent import unsent
from respool.safe_json import as_count
from respool.sessions.compaction.compactor import Compactor
from respool.sessions.core.route_setup import setup_for
from respool.sessions.core.spending import Estimate
from respool.sessions.journal.journal import Journal

log = logging.getLogger(__name__)

# Sizes summaries and tool results when nobody has told us the window. It never triggers a compaction.
ASSUMED_WINDOW = 128_000
# How often one model step may be mended for each kind of refusal.
MAX_MENDS = {Fault.OVERFLOW: 4, Fault.IMAGE: 3, Fault.BODY_TOO_LARGE: 4, Fault.SIGNATURE: 1}
# An overflow at a smaller size than this says more about the request than about the window.
_LEAST_GUESSED_WINDOW = 2048


def budget_for(
    setup: Setup, window: int | None, settings: CompactionSettings, input_cap: int | None = None
) -> Budget:
    """The budget of a request, from its setup and what we know of its model."""
    schemas = [*setup.tools, setup.options.format] if setup.options.format else setup.tools
    answer = setup.options.max_output_tokens
    # Anthropic's clients must name a limit, and name the model's highest.
    if answer and setup.verbatim and setup.verbatim.wire == "anthropic":
        answer = min(answer, MAX_DEFAULT_ANSWER)
    return Budget(
        window=window or ASSUMED_WINDOW,
        instructions=prose_tokens(setup.instructions or "") + prose_tokens(setup.opening or ""),
        tools=len(orjson.dumps(schemas)) // 4 if schemas else 0,
        max_output_tokens=answer,
        threshold=settings.threshold,
        target=settings.target,
        input_cap=input_cap,
    )


def estimate_for(route: Route, profile: Profile, setup: Setup, meter: Meter) -> Estimate:
    """The most that a call with this context should use."""
    options, window = setup.options, meter.budget.window
    output = min(options.max_output_tokens or meter.budget.answer, window)
    tier = options.service_tier if options.service_tier in PRICED_TIERS else None
    verbatim = setup.verbatim_on(route.provider.wire)
    choices = as_count(verbatim.body.get("n")) if verbatim else 0
    return Estimate(route.name, min(meter.total, window), output * (choices or 1), profile.price, tier)


@dataclass(frozen=True, slots=True)
class CompactionPolicy:
    """Whether a run's context is kept inside its window and, with `threshold`, below that many tokens too."""

    is_on: bool = True
    threshold: int | None = None


class Window:
    """Makes each request of a run, and keeps it inside what the model takes: the run's own, or a fallback."""

    def __init__(
        self,
        compactor: Compactor,
        journal: Journal,
        route: Route,
        profile: Profile,
        setup: Setup,
        policy: CompactionPolicy,
        sent: Sequence[Message] = (),
    ) -> None:
        """`sent` is the history as its client sent it this time. Its new messages are staged in `journal`."""
        self._compactor = compactor
        self._journal = journal
        self._own_route, self._own_setup = route, setup
        # The route of the latest request, with its setup as that can take it.
        self._route, self._profile, self._setup = route, profile, setup
        self._dropped: list[Notice] = []
        self._fallbacks = FallbackSetups()
        # A Response was told at its start what its own route does not get.
        self._warned_of = (route, profile.dialect) if journal.run.is_response else None
        self._policy = policy
        # Masks and compactions are entries, so only a stored run can have them.
        self._may_edit = policy.is_on and journal.is_stored
        self._mends: Counter[Fault] = Counter()
        self._history = sent
        self._input_count = journal.input_count
        self._sent: tuple[Request, Meter] | None = None

    async def fit(self, route: Route) -> Request:
        """The next request, for `route` and compacted first if that is due."""
        await self._turn_to(route)
        journal, meter = self._journal, self._meter()
        if self._may_edit and await self._limit_images(meter.context):
            meter = self._meter()
        if due := self._due(meter):
            await self._reserve(meter)
            await self._compact(meter, due)
            meter = self._meter()
        context = meter.context
        later = len(journal.added) - self._input_count
        messages = as_sent(context, self._history, later) if self._history else context.messages
        request = Request(self._setup, messages, journal.prefix, context.revision, meter.budget.answer)
        if self._setup.verbatim:
            request.unedited_from = context.unedited_from
            chain = self._compactor.models.router.chain(self._own_route)
            request.other_routes = frozenset(each.id for each in chain if each != route)
        self._sent = request, meter
        if not journal.run.is_response:
            await journal.commit()  # last of all, so that a compaction goes ahead of the input
        await self._reserve(meter)
        return request

    async def mend(self, refusal: ModelError) -> bool:
        """Edit the context to avoid what the provider refused. False if that cannot be done, or was done enough."""
        is_fallback = self._route != self._own_route
        if is_fallback and self._fallbacks.learn(self._route, self._profile, self._setup, refusal):
            return True
        if await self._hide_refused_files(refusal):
            return True
        if refusal.window and self._history:
            # The next request is then compacted, even if this one may not be.
            self._profile.learn_window(refusal.window, is_stated=True)
        while self._may_edit and self._mends[refusal.fault] < MAX_MENDS.get(refusal.fault, 0):
            self._mends[refusal.fault] += 1
            if await self._mend(refusal, attempt=self._mends[refusal.fault] - 1):
                return True
        return False

    def asking(self, why: Notice | None) -> AbstractContextManager[None]:
        """Unless the call fails, the run names its route, `why` it was chosen, and what it did not get."""
        return self._journal.asking(self._route.name, [why, *self._unsent()] if why else self._unsent())

    def measured(self, message: AssistantMessage, draft: Draft) -> AssistantMessage:
        """`message`, marked with what the provider counted of the request that it answers."""
        assert self._sent
        request, meter = self._sent
        self._mends.clear()
        self._journal.prefix = request.prefix
        for notice in self._unsent():  # a refusal may have just taught us to leave something out
            self._journal.warn(notice.code, notice.message)
        self._warned_of = self._route, self._profile.dialect
        setup = self._own_setup
        if message.calls and setup.options.tool_choice == "required":  # or it could never answer
            free = replace(setup.options, tool_choice="auto", forced_tool=None, forced_hosted=None)
            self._own_setup = replace(setup, options=free)
        prompt = prompt_size(draft)
        verbatim = self._setup.verbatim_on(self._route.provider.wire)
        asked_for_cuts = verbatim is not None and "context_management" in verbatim.body
        if prompt is not None and meter.was_cut_to(prompt) and not asked_for_cuts:
            self._profile.learn_window(prompt, is_stated=False)
            warning = (
                f"The provider of {self._route.name} counted only {prompt} of about {meter.total} "
                "tokens, so it dropped the rest. Raise its window. Until a restart, Respool will keep below that."
            )
            log.warning(warning)
            self._journal.warn("prompt_cut_by_provider", warning)
        return replace(message, sample=None if prompt is None else meter.sample_of(prompt))

    def result_cap(self, calls: int) -> int:
        """The bytes that a tool's result may take in the context, in a step of so many calls."""
        return excerpts.result_cap(Meter(self._journal.context, self._budget()).room, calls)

    async def _reserve(self, meter: Meter) -> None:
        billing = self._journal.billing
        if not billing.has_leave_for(self._route.name):
            await billing.reserve(estimate_for(self._route, self._profile, self._setup, meter))

    async def _turn_to(self, route: Route) -> None:
        profile = await self._compactor.models.profiles.of(route)
        self._setup, self._dropped = setup_for(route, profile, self._own_setup, self._journal.db.caller)
        if route != self._route:
            self._mends.clear()
        self._route, self._profile = route, profile
        if route != self._own_route:
            self._setup, lowered = self._fallbacks.adapt(route, profile, self._setup)
            self._dropped += lowered
            if profile.stated_window:  # or the history would be compacted for a model that cannot answer
                refuse_what_cannot_fit(self._meter(profile.stated_window))

    def _unsent(self) -> list[Notice]:
        """Warnings of what the route does not get as it was asked for, unless the run has them already."""
        assert self._sent
        route, dialect = self._route, self._profile.dialect
        if self._warned_of == (route, dialect):
            return []
        messages = () if route == self._own_route else self._sent[0].messages
        return [*self._dropped, *unsent(self._setup, messages, route, dialect)]

    def _budget(self, window: int | None = None) -> Budget:
        profile = self._profile
        return budget_for(self._setup, window or profile.window, self._compactor.settings, profile.input_cap)

    def _meter(self, window: int | None = None) -> Meter:
        return Meter(self._journal.view(), self._budget(window))

    def _due(self, meter: Meter) -> Meter | None:
        """The meter to compact by, if it is time. A caller's own threshold counts as a smaller window."""
        threshold = self._policy.threshold
        if not self._policy.is_on:
            return None
        if threshold and meter.total > threshold:
            return self._meter(min(threshold, meter.budget.window))
        return meter if self._profile.window and meter.is_due else None

    async def _compact(self, meter: Meter, due: Meter) -> None:
        """`meter` measures against the real window, and `due` against the one to get below."""
        if self._journal.is_stored:
            self._cut_outputs(meter, PROSE_BYTES)
            await self._compactor.make_room(self._journal, self._own_route, "threshold", due.budget)
        else:
            # Only a caller who set a threshold is given the summary, and nobody else would keep it.
            route = self._own_route if self._policy.threshold else None
            await self._compactor.make_room_unstored(self._journal, route, due, may_wait=not meter.is_over)

    async def _mend(self, refusal: ModelError, attempt: int) -> bool:
        context = self._journal.view()
        match refusal.fault:
            case Fault.IMAGE:
                return await self._hide_images(images.suspects(context, attempt))
            case Fault.BODY_TOO_LARGE:
                return await self._hide_images(images.older_half(context))
            case Fault.SIGNATURE:
                if context.tip_id is not None:
                    await self._journal.edit(Mask(signatures=True))
                return context.tip_id is not None
            case _:
                return await self._mend_overflow(refusal.window, attempt)

    async def _mend_overflow(self, named_window: int | None, attempt: int) -> bool:
        """Our estimate was wrong, so each further attempt plans as if the window were smaller still."""
        refused = self._meter().total
        if named_window:
            self._profile.learn_window(named_window, is_stated=True)
            refuse_what_cannot_fit(self._meter(self._profile.stated_window))
        elif refused >= _LEAST_GUESSED_WINDOW and attempt == 0:
            self._profile.learn_window(refused, is_stated=False)
        window = round(min(self._profile.window or refused, refused) * 0.7**attempt) if attempt else None
        meter = self._meter(window)
        was_cut = self._cut_outputs(meter, TOOL_OUTPUT_BYTES)
        return (
            await self._compactor.make_room(self._journal, self._own_route, "overflow", meter.budget)
            or was_cut
        )

    def _cut_outputs(self, meter: Meter, bytes_per_token: int) -> bool:
        """A client's model cannot open a handle, so a client's outputs are cut only if they cannot fit."""
        staged = self._journal.staged
        sizes = [excerpts.text_bytes(message) for message in staged if isinstance(message, ToolResult)]
        room = meter.room / meter.fresh_rate
        if sum(sizes) <= room * 0.9 * bytes_per_token:
            return False
        cap = excerpts.fair_cap(sizes, round(room * 0.5 * TOOL_OUTPUT_BYTES))
        cut = [excerpts.excerpted(each, cap) if isinstance(each, ToolResult) else each for each in staged]
        changed = [
            after.call_id
            for before, after in zip(staged, cut, strict=True)
            if isinstance(after, ToolResult) and after is not before
        ]
        if changed:
            self._journal.staged = cut
            warning = f"The output of {', '.join(changed)} did not fit, so the model got its head and tail."
            self._journal.warn("tool_output_truncated", warning)
        return bool(changed)

    async def _hide_refused_files(self, refusal: ModelError) -> bool:
        """Only in a native run: a Response that fails leaves nothing in the history for the next to fail on."""
        journal = self._journal
        is_refused = refusal.fault in (Fault.REJECTED, Fault.IMAGE) and files.is_about_files(refusal.message)
        if (
            journal.run.is_response
            or not self._may_edit
            or not (is_refused or refusal.fault is Fault.BODY_TOO_LARGE)
        ):
            return False
        hidden = files.suspects(journal.view(), self._mends[Fault.REJECTED])
        if hidden:
            self._mends[Fault.REJECTED] += 1
            names = ", ".join(file.name for file in hidden)
            warning = f"The model could not take {names}, and got a note instead. {refusal.message}"
            journal.warn("file_hidden", warning)
            await journal.edit(Mask(image_keys=tuple(file.key for file in hidden)))
        return bool(hidden)

    async def _limit_images(self, context: Context) -> bool:
        if any(map(is_oversized, self._staged_images())):
            self._journal.warn(
                "image_hidden", "An image is too large for a model, which got a note in its place."
            )
        return await self._hide_images(images.over_budget(context))

    async def _hide_images(self, mask: Mask | None) -> bool:
        if mask is None:
            return False
        if any(image.key in mask.image_keys for image in self._staged_images()):
            await self._journal.commit()  # a mask hides only what comes before it
        warning = "The model could not take some of the images, and got notes in their place."
        self._journal.warn("image_hidden", warning)
        await self._journal.edit(mask)
        return True

    def _staged_images(self) -> list[Image]:
        return [image for message in self._journal.staged for image in entries.images(message)]
