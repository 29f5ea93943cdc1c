"""Claude Code's usage.

Its stream shows no summary's call, and a child agent's before the output is counted. Its totals hold those,
but run on across turns and restarts. So calls are billed as they stream, and a total gives only what is left.
"""

from dataclasses import replace

from respool.agents.external.recorder import Recorder
from respool.history import anthropic_usage
from respool.history.claude_totals import totals_in, unexplained, usage_in
from respool.history.usage import Inference, Purpose, Usage
from respool.safe_json import JsonObject


class UsageTracker:
    """Bills one process's calls, from the `totals` that it started with. If unknown, its first total bills nothing."""

    def __init__(self, totals: JsonObject | None) -> None:
        self._totals = None if totals is None else totals_in(totals)
        self._seen: dict[str, list[Inference]] = {}
        self._held: str | None = None

    def reset(self) -> None:
        self._totals = []

    async def bill(self, record: Recorder, message: JsonObject) -> None:
        if self._note(message):
            await self._bill(record, message["id"], Usage())

    async def bill_child(self, record: Recorder, message: JsonObject) -> None:
        """The latest call is held back, to take the output that the next total reveals."""
        if self._note(message):
            await self.release(record)
            self._held = message["id"]

    async def release(self, record: Recorder, more: Usage = Usage()) -> None:  # noqa: B008
        if held := self._held:
            self._held = None
            await self._bill(record, held, more)

    async def settle(self, record: Recorder, totals: JsonObject, purpose: Purpose) -> None:
        now = totals_in(totals)
        seen = [call for calls in self._seen.values() for call in calls]
        rests = [] if self._totals is None else unexplained(now, [*self._totals, *seen])
        unseen_calls = [rest for rest in rests if rest.usage and rest.usage.prompt]
        more_output = usage_in(rests).beyond(usage_in(unseen_calls))
        if unseen_calls and not self._held:
            unseen_calls[0] = replace(unseen_calls[0], usage=usage_in(unseen_calls[:1]) + more_output)
        await self.release(record, more_output)
        for call in unseen_calls:
            await record.bill(call.model, call.usage, None, purpose=purpose, terms=call.terms)
        self._totals = now or self._totals
        self._seen = {}

    def _note(self, message: JsonObject) -> bool:
        """Remember a call, and say whether it is new: a message comes once for each of its blocks."""
        if message["id"] in self._seen:
            return False
        self._seen[message["id"]] = anthropic_usage.inferences_in(
            message.get("usage") or {}, message["model"]
        )
        return True

    async def _bill(self, record: Recorder, message_id: str, more: Usage) -> None:
        own, *others = self._seen[message_id]
        await record.bill(own.model, usage_in([own]) + more, message_id, terms=own.terms)
        for number, call in enumerate(others, start=1):
            call_id = f"{message_id} {number}"
            await record.bill(call.model, call.usage, call_id, purpose=call.purpose, terms=call.terms)
