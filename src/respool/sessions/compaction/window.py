"""Keeps a run inside its model's window. It measures each request, and decides what a refusal calls for."""

import logging
from collections import Counter
from dataclasses import replace

import orjson

from respool.config import CompactionSettings
from respool.context import excerpts, images
from respool.context.budget import Budget, Meter, refuse_what_cannot_fit
from respool.context.masks import is_oversized
from respool.context.tokens import PROSE_BYTES, TOOL_OUTPUT_BYTES, prose_tokens
from respool.history import entries
from respool.history.entries import AssistantMessage, Mask, ToolResult
from respool.history.usage import Usage
from respool.models.errors import Fault, ModelError
from respool.models.profiles import Profile
from respool.models.providers import Route
from respool.models.request import Request, Setup
from respool.sessions.compaction.compactor import Ladder
from respool.sessions.journal.journal import Journal
from respool.sessions.node.node import Runtime

# Sizes summaries and tool results when nobody has told us the window. It never triggers a compaction.
ASSUMED_WINDOW = 128_000


def budget_for(setup: Setup, window: int | None, settings: CompactionSettings) -> Budget:
    schemas = [*setup.tools, setup.options.format] if setup.options.format else setup.tools
    return Budget(
        window=window or ASSUMED_WINDOW,
        instructions=prose_tokens(setup.instructions or ""),
        tools=len(orjson.dumps(schemas)) // 4 if schemas else 0,
        max_output_tokens=setup.options.max_output_tokens,
        threshold=settings.threshold,
        target=settings.target,
    )


log = logging.getLogger(__name__)

# How often one model step may be mended for each kind of refusal.
MAX_MENDS = {Fault.OVERFLOW: 4, Fault.IMAGE: 3, Fault.BODY_TOO_LARGE: 4, Fault.SIGNATURE: 1}

# An overflow at a smaller size than this says more about the request than about the window.
_LEAST_GUESSED_WINDOW = 2048


class FixedWindow:
    """Sends the context as it is: for `store: false`, and for `truncation: "disabled"`."""

    def __init__(
        self,
        runtime: Runtime,
        journal: Journal,
        route: Route,
        profile: Profile,
        setup: Setup,
        compact_at: int | None = None,
    ) -> None:
        self._runtime = runtime
        self._journal = journal
        self._route = route
        self._profile = profile
        self._setup = setup
        self._compact_at = compact_at
        self._request: Request | None = None
        self._sent: Meter | None = None

    async def fit(self) -> Request:
        return self._request_for(self._meter())

    async def mend(self, refusal: ModelError) -> bool:
        return False

    def measured(self, message: AssistantMessage, usage: Usage | None) -> AssistantMessage:
        assert self._request and self._sent
        self._journal.prefix = self._request.prefix
        if message.calls and self._setup.options.tool_choice == "required":  # or it could never answer
            free = replace(self._setup.options, tool_choice="auto", forced_tool=None, forced_hosted=None)
            self._setup = replace(self._setup, options=free)
        if usage and self._sent.was_cut_to(usage.prompt):
            self._profile.learn_window(usage.prompt, is_stated=False)
            warning = (
                f"The provider of {self._route.name} counted only {usage.prompt} of about {self._sent.total} "
                "tokens, so it dropped the rest. Raise its window. Until a restart, Respool will keep below that."
            )
            log.warning(warning)
            self._journal.warn("prompt_cut_by_provider", warning)
        return replace(message, sample=self._sent.sample_of(usage.prompt) if usage else None)

    def _meter(self, window: int | None = None) -> Meter:
        budget = budget_for(self._setup, window or self._profile.window, self._runtime.settings.compaction)
        return Meter(self._journal.view(), budget)

    def _due(self, meter: Meter) -> Meter | None:
        """The meter to compact by, if it is time. A caller's own threshold counts as a smaller window."""
        if self._compact_at and meter.total > self._compact_at:
            return self._meter(min(self._compact_at, meter.budget.window))
        return meter if self._profile.window and meter.is_due else None

    def _request_for(self, meter: Meter) -> Request:
        context = meter.context
        self._sent = meter
        self._request = Request(
            self._setup, context.messages, self._journal.prefix, context.revision, meter.budget.answer
        )
        return self._request


class CompactingWindow(FixedWindow):
    def __init__(
        self,
        runtime: Runtime,
        journal: Journal,
        route: Route,
        profile: Profile,
        setup: Setup,
        compact_at: int | None = None,
    ) -> None:
        super().__init__(runtime, journal, route, profile, setup, compact_at)
        self._ladder = Ladder(runtime, journal, route)
        self._mends: Counter[Fault] = Counter()

    async def fit(self) -> Request:
        if any(is_oversized(image) for message in self._journal.staged for image in entries.images(message)):
            self._journal.warn(
                "image_hidden", "An image is too large for a model, which got a note in its place."
            )
        meter = self._meter()
        if await self._hide_images(images.over_budget(meter.context)):
            meter = self._meter()
        if due := self._due(meter):
            self._cut_outputs(meter, PROSE_BYTES)
            await self._ladder.climb("threshold", due.budget)
            meter = self._meter()
        return self._request_for(meter)

    async def mend(self, refusal: ModelError) -> bool:
        while self._mends[refusal.fault] < MAX_MENDS.get(refusal.fault, 0):
            self._mends[refusal.fault] += 1
            if await self._mend(refusal, attempt=self._mends[refusal.fault] - 1):
                return True
        return False

    def measured(self, message: AssistantMessage, usage: Usage | None) -> AssistantMessage:
        self._mends.clear()
        return super().measured(message, usage)

    async def _mend(self, refusal: ModelError, attempt: int) -> bool:
        context = self._journal.view()
        match refusal.fault:
            case Fault.IMAGE:
                return await self._hide_images(images.suspects(context, attempt))
            case Fault.BODY_TOO_LARGE:
                return await self._hide_images(images.older_half(context))
            case Fault.SIGNATURE:
                return context.tip_id is not None and await self._ladder.mask(Mask(signatures=True))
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
        return await self._ladder.climb("overflow", meter.budget) or was_cut

    def _cut_outputs(self, meter: Meter, bytes_per_token: int) -> bool:
        """A client's model cannot open a handle, so a client's outputs are cut only if they cannot fit."""
        staged = self._journal.staged
        results = [message for message in staged if isinstance(message, ToolResult)]
        sizes = [excerpts.text_bytes(result) for result in results]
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
            self._journal.warn(
                "tool_output_truncated",
                f"The output of {', '.join(changed)} did not fit, so the model got its head and tail.",
            )
        return bool(changed)

    async def _hide_images(self, mask: Mask | None) -> bool:
        if mask is None:
            return False
        if any(
            image.key in mask.image_keys
            for message in self._journal.staged
            for image in entries.images(message)
        ):
            await self._journal.commit()  # a mask hides only what comes before it
        self._journal.warn(
            "image_hidden", "The model could not take some of the images, and got notes in their place."
        )
        return await self._ladder.mask(mask)
