"""Shows one delivery in its chat: a run's answer as it grows, with its approvals, or a notice.

Events only say when to look. What is shown comes from how the run stands, so a restart needs none that it missed.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from respool.bridges.chat.approvals import request_for
from respool.bridges.chat.markup.quoting import literal
from respool.bridges.chat.post import Post
from respool.bridges.chat.poster import Poster
from respool.bridges.chat.server import Server, is_key_refused, is_outage
from respool.bridges.chat.transcript import RESUMED, Transcript, ending, paragraphs, remark
from respool.client import ApiError, AsyncClient
from respool.client.chat_routes import Delivery, DeliveryDetails
from respool.client.results import Event, Run
from respool.tasks import Bell

log = logging.getLogger(__name__)

# A run that itself brings the server down must not do so for ever.
MAX_RESUMES = 5
# No event says that a queued run has been held.
_LOOK_AGAIN_SECONDS = 15
_PAGE_SIZES = (20, 200, 1000, 1000, 1000)
_UNFINISHED = ("queued", "running", "waiting")
_NOTHING_SAID = "The run ended without a word."


class Answer:
    """One delivery, from its first message until it has ended."""

    def __init__(self, server: Server, poster: Poster, delivery: Delivery, *, is_inherited: bool) -> None:
        self.post = Post(server, poster, delivery, is_inherited=is_inherited)
        # How approvals were answered in the chat, by their calls.
        self.outcomes: dict[str, str] = {}
        self._server, self._poster, self._delivery = server, poster, delivery
        self.has_run = delivery.run_id is not None
        self._run_id = delivery.run_id or ""
        self._run_ids = {self._run_id, *self.post.record.interrupted_runs}
        self._transcript = Transcript(self._run_ids)
        self._resuming = asyncio.Lock()
        self._news = Bell()
        self._is_stale = True
        self._doubts_plans = True

    async def deliver(self) -> None:
        if not self.has_run:
            await self.post.show(literal(self._delivery.text or ""))
            return
        try:
            await self._follow()
        except ApiError as error:
            if is_key_refused(error) or error.code == "delivery_not_found":
                raise
            if error.status != 404:
                log.warning("The run %s cannot be followed. %s", self._run_id, error.message)
            await self._show_only_the_end()

    def is_of(self, run_id: str) -> bool:
        return run_id in self._run_ids

    def ask_afresh(self) -> None:
        """Show again each approval whose files have changed."""
        self._doubts_plans = self._is_stale = True
        self._news.ring()

    async def current_run(self, client: AsyncClient) -> Run:
        """The run that will answer. One that a crash has interrupted or held is made to go on."""
        async with self._resuming:
            run = await client.get_run(self._run_id)
            if run.status == "interrupted":
                return await self._successor_of(client, run)
            if run.hold_reason == "interrupted":
                await _try_to_resume(client, run)
            return run

    async def _successor_of(self, client: AsyncClient, run: Run) -> Run:
        """The server hands the delivery on to the new run, so one that was resumed already is found there."""
        earlier = self.post.record.interrupted_runs
        if run.id not in earlier and len(earlier) < MAX_RESUMES:
            earlier.append(run.id)
            await self.post.save()
        if run.id in earlier:
            await _try_to_resume(client, run)
        self._run_id = (await client.get_delivery(self._delivery.id)).run_id or run.id
        if self._run_id == run.id:
            return run
        self._run_ids.add(self._run_id)
        self._transcript.drop_draft()
        successor = await client.get_run(self._run_id)
        return await self._successor_of(client, successor) if successor.status == "interrupted" else successor

    async def _follow(self) -> None:
        run = await self._server.call(self.current_run)
        if run.status in _UNFINISHED:
            watcher = asyncio.create_task(self._watch(run.session_id, await self._load_steps(run)))
            try:
                run = await self._show_progress(run)
            finally:
                watcher.cancel()
        await self._show_end(run)

    async def _watch(self, session_id: str, cursor: int) -> None:
        def take(event: Event) -> None:
            self._transcript.take(event)
            self._doubts_plans |= event.type == "approval.requested"
            self._is_stale |= event.id is not None and event.type != "entry.added"
            self._news.ring()

        with suppress(ApiError):  # the next look at the run finds out why
            await self._server.follow(session_id, cursor, take)
        self.ask_afresh()

    async def _show_progress(self, run: Run) -> Run:
        """Returns the run once it has ended."""
        loop, chat = asyncio.get_running_loop(), self.post.chat
        # An answer that is quickly done is posted whole, and so stands whole in a notification.
        quiet_until = loop.time() + self._poster.platform.pause(chat)
        while True:
            await self._poster.rested(chat)
            if self._is_stale:
                self._is_stale = False
                run = await self._server.call(self.current_run)
                if run.status not in _UNFINISHED:
                    return run
                await self._update_approvals(run)
            quiet = quiet_until - loop.time()
            if quiet > 0:
                await self._news.wait(quiet)
                continue
            if text := paragraphs(self._text(), self._transcript.activity(run)):
                await self.post.show(text, is_final=False)
            if not await self._news.wait(_LOOK_AGAIN_SECONDS):
                self._is_stale = True

    async def _update_approvals(self, run: Run) -> None:
        pending, asked = [each.call_id for each in run.pending_approvals], self.post.record.asked
        for call_id in [call_id for call_id in asked if call_id not in pending]:
            outcome = self.outcomes.pop(call_id, "This no longer waits for an answer.")
            await self.post.stop_asking(call_id, remark(outcome))
        doubts_plans, self._doubts_plans = self._doubts_plans, False
        for call_id in pending:
            if doubts_plans or call_id not in asked:
                await self._ask(run, call_id)

    async def _ask(self, run: Run, call_id: str) -> None:
        try:
            approval = await self._server.call(lambda client: client.get_approval(run.id, call_id))
        except ApiError as error:
            if error.status == 409 and error.code != "no_workspace":  # it has just been answered
                return
            raise
        request = await request_for(self._poster, run.id, approval)
        if earlier := self.post.record.asked.get(call_id):
            if earlier.plan == approval.plan:
                self.post.remember(earlier.message_id, request)
                return
            await self.post.stop_asking(call_id, remark("A file has changed since, so this is shown afresh."))
        await self._load_steps(run)
        self._transcript.drop_draft()
        last_step = self._transcript.last_step
        await self.post.show(self._text() or self._tools_used())
        await self.post.ask(call_id, approval.plan, request, after_step=last_step)

    async def _show_end(self, run: Run) -> None:
        await self._update_approvals(run)
        await self._load_steps(run)
        self._transcript.drop_draft()
        # A rewind takes a run's steps off the session's path.
        text = self._text() if self._transcript.last_step else run.output_text
        notes = [remark(warning.message) for warning in run.warnings]
        if len(self._run_ids) > 1:
            notes.append(remark(RESUMED))
        how = ending(run.status, run.reason, run.error.message if run.error else None)
        await self.post.show(paragraphs(text or ("" if how else remark(_NOTHING_SAID)), how, *notes))

    async def _show_only_the_end(self) -> None:
        """For a run that our key cannot see, such as a schedule's."""
        waits = False
        while True:
            known = await self._server.call(partial(self._details, wait=waits), is_long=True)
            if known.status not in _UNFINISHED:
                break
            if known.status == "waiting":
                await self.post.show(remark("A run for this chat waits for an approval in Respool's page."))
            waits = True
        reason, message = (known.error.code, known.error.message) if known.error else (None, None)
        text = paragraphs(known.text or "", ending(known.status, reason, message))
        await self.post.show(text or remark(_NOTHING_SAID))

    async def _details(self, client: AsyncClient, *, wait: bool) -> DeliveryDetails:
        return await client.get_delivery(self._delivery.id, wait=wait)

    async def _load_steps(self, run: Run) -> int:
        """Read back to the message that began the answer. Returns the event that this is current to."""
        first_run = next(iter(self.post.record.interrupted_runs), run.id)
        is_on_the_path = run.status != "queued" and run.reason != "withdrawn" and not run.rolled_back

        async def load(client: AsyncClient) -> int:
            cursors, before = [], None
            for size in _PAGE_SIZES:
                page = await client.list_entries(run.session_id, before=before, limit=size)
                self._transcript.add(page.data)
                cursors.append(page.cursor)
                has_start = any(each.run_id == first_run and each.kind == "user" for each in page.data)
                if has_start or not page.has_more or not (is_on_the_path or first_run != run.id):
                    break
                before = page.data[0].id
            return cursors[0]

        return await self._server.call(load)

    def _text(self) -> str:
        return self._transcript.text(self.post.record.after_step)

    def _tools_used(self) -> str:
        """What takes the place of a line of activity that has no text above it."""
        record = self.post.record
        return self._transcript.tools(record.after_step) if record.message_ids else ""


async def _try_to_resume(client: AsyncClient, run: Run) -> None:
    """It is refused if somebody else was first, the session has moved on, or its budget is spent."""
    try:
        await client.resume_run(
            run.id, attended=run.status == "queued" or None, idempotency_key=f"resume {run.id} {run.status}"
        )
    except ApiError as error:
        if is_outage(error) or is_key_refused(error):
            raise
        log.info("The run %s is not resumed. %s", run.id, error.message)
