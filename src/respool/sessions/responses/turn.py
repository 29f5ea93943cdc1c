"""The turn of a Response: its client sent the input, follows the output, and has approved what may run."""

from respool.history import pairing
from respool.history.approvals import Answer, Approval
from respool.history.digests import Digest
from respool.history.entries import Message, Outcome, ToolResult, UserMessage, are_large, opening_of
from respool.history.immutable import immutable, replace
from respool.history.parts import ToolCall
from respool.history.runs import Ending, Status
from respool.history.usage import Usage
from respool.models.draft import Draft, DraftPart
from respool.models.request import Setup
from respool.sessions.core.run_settings import decode_settings, encode_settings
from respool.sessions.journal.journal import Journal, Write
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.stored import ResponseView
from respool.sessions.responses.unfinished import question_in
from respool.sessions.runs.live import LiveRun
from respool.store.db.transaction import Transaction
from respool.store.tables import answers, runs
from respool.tasks import in_thread_if


class StreamListener:
    """Whoever follows a response while it is written. A door that streams extends this, which ignores all."""

    def begin(self, response: "LiveResponse") -> None:
        """The response has been admitted, and its run has not had its turn yet."""

    def begin_step(self, draft: Draft) -> None:
        """All that came before `draft` is final."""

    def hear(self, part: DraftPart, piece: str) -> bool:
        """Whether the client gets the piece now, so that the step cannot be begun afresh."""
        return False

    def delta_lengths(self) -> bytes | None:
        """What it takes, besides the stored response, to replay just the stream that was sent."""
        return None


class ResponseTurn:
    """What the agent of a Response works with. `compacted` is what a compaction left of its context, if asked for."""

    is_parked = False

    def __init__(
        self,
        journal: Journal,
        request: ResponseRequest,
        setup: Setup,
        listener: StreamListener,
        digest: Digest | None = None,
    ) -> None:
        """The input is staged in `journal` already. `digest` is of what came before, if the answer is to be indexed."""
        self.journal = journal
        self.listener = listener
        self.compacted: tuple[Message, ...] | None = None
        self.setup = setup
        self.input_count = journal.input_count
        self.was_edited = False  # by an earlier server
        self._request = request
        self._digest = digest
        self._dropped_question: str | None = None
        self._begun: set[str] = set()
        self._first_revision = journal.context.revision

    def draft(self) -> Draft:
        journal = self.journal
        if self._request.compaction.threshold and len(journal.added) == self.input_count:
            was_edited = journal.is_stored and journal.context.revision != self._first_revision
            if was_edited or self.was_edited or journal.was_summarised:
                self.compacted = journal.view().messages
        draft = journal.draft(self.listener.hear)
        draft.aliases = self.setup.alias_of
        self.listener.begin_step(draft)
        return draft

    async def steering(self, *, wait: bool = False) -> list[UserMessage]:
        return []

    async def approve(self, approval: Approval) -> Answer:
        """A call that needs approval goes to the client, and gets here only with that."""
        return Answer(True)

    async def begin(self, call_id: str) -> None:
        if call_id not in self._request.answers:  # an earlier response has committed that one
            await self.journal.commit()
        self._begun.add(call_id)

    def fill_in(self, result: ToolResult) -> None:
        """Put an approved call's result in the place that the input kept for it."""
        result = replace(result, id=result.call_id.replace("call_", "mcp_", 1))
        for messages in (self.journal.staged, self.journal.added):
            places = {each.call_id: n for n, each in enumerate(messages) if isinstance(each, ToolResult)}
            messages[places[result.call_id]] = result

    async def finish(self, ending: Ending, also: Write | None = None) -> None:
        def write(tx: Transaction) -> None:
            if also:
                also(tx)
            if lengths := self.listener.delta_lengths():
                runs.set_delta_lengths(tx, journal.run.id, lengths)
            if digest:
                answers.record(tx, journal.run.id, digest.value())
            if self._dropped_question is not None:
                setup, details = decode_settings(runs.get_settings(tx, journal.run.id))
                details = replace(details, question=self._dropped_question)
                runs.set_settings(tx, journal.run.id, encode_settings(setup, details))

        journal = self.journal
        if journal.is_stored and ending.status is not Status.COMPLETED:
            if not journal.charges:  # input that never reached a model is its caller's to send again
                if journal.staged:
                    self._dropped_question = question_in(journal.staged)
                journal.drop_staged()
            elif journal.staged or journal.context.tip_id != journal.head_id:
                journal.add(*map(self._closed, journal.open_calls()))
        digest = await self._final_digest() if ending.status is Status.COMPLETED else None
        await journal.finish(ending, write)

    def _closed(self, call: ToolCall) -> ToolResult:
        """A call that has begun is still open only if its result could not be stored."""
        return pairing.close(call, Outcome.UNKNOWN if call.call_id in self._begun else Outcome.NOT_STARTED)

    async def _final_digest(self) -> Digest | None:
        if not (self._digest and self._request.generates):
            return None
        digest, journal = self._digest.copy(), self.journal
        opening = [] if journal.run.start_id else opening_of(journal.added)
        said = journal.added[len(opening) :]
        await in_thread_if(are_large(said), lambda: digest.add(said))
        return digest


@immutable
class LiveResponse:
    """A response that has been started. `opening` is its view at that moment. `resumes` counts its earlier servers."""

    live: LiveRun
    turn: ResponseTurn
    request: ResponseRequest
    opening: ResponseView
    resumes: int = 0

    @property
    def may_go_on(self) -> bool:
        """Whether it is over only here: it was handed over, or its end could not be told to the other nodes."""
        journal = self.turn.journal
        is_stored_as_running = self.opening.details.background and not journal.run.status.is_final
        return is_stored_as_running and (journal.db.node is not None or not self.live.run.status.is_final)

    def view(self) -> ResponseView:
        """The response as it stands: the same as `load_response` gives, without a read."""
        journal = self.turn.journal
        run = self.live.run if self.live.run.status.is_final else journal.run
        reported = [charge.usage for charge in journal.charges if charge.usage and charge.purpose == "turn"]
        usage = sum(reported, Usage()) if reported and run.status.is_final else None
        messages = tuple(journal.added)
        return replace(self.opening, run=run, messages=messages, compacted=self.turn.compacted, usage=usage)
