"""What a turn used. The protocol leaves that open, so agents report each call, the whole turn, or nothing."""

from dataclasses import dataclass, replace
from decimal import Decimal

from acp import schema

from respool.agents.external.recorder import Recorder
from respool.history.usage import STANDARD, Terms, Usage, usage_of
from respool.safe_json import JsonObject, as_cost, as_count, as_object, as_objects, as_text

_SUM = Terms(longest_prompt=0)


@dataclass(slots=True)
class RunningCost:
    """What the agent says that its conversation has cost in all. After a resume we do not know, until it tells."""

    total: Decimal | None = Decimal(0)


class Billing:
    """Bills one turn. A call that the agent has not accounted for by the end is billed as unknown."""

    def __init__(self, record: Recorder, model: str, cost: RunningCost, *, expects_call: bool) -> None:
        self._record = record
        self._model = model
        self._cost = cost
        self._cost_before = cost.total
        self._expects_call = expects_call
        self._is_unbilled = expects_call
        self._bills_each_call = False
        self._used_tools = False
        self._context_updates = 0

    def model_wrote(self) -> None:
        """What a command prints comes as the model's words too."""
        self._is_unbilled = self._is_unbilled or self._expects_call

    def tool_returned(self, *, is_ok: bool) -> None:
        """After a refusal, an agent may end its turn without asking its model again."""
        self._used_tools = self._expects_call = True
        self._is_unbilled = self._is_unbilled or is_ok

    async def call_ended(self, reported: JsonObject) -> None:
        """Qwen Code reports each call."""
        self._bills_each_call, self._is_unbilled = True, False
        await self._record.bill(self._model, _usage_of(reported), None)

    def context_changed(self, update: schema.UsageUpdate) -> None:
        self._context_updates += 1
        if update.cost and update.cost.currency == "USD":
            self._cost.total = as_cost(update.cost.amount) or self._cost.total

    async def finish(self, response: JsonObject) -> None:
        reported = {} if self._bills_each_call else as_object(response.get("usage"))
        quota = as_object(as_object(response.get("_meta")).get("quota"))
        usage, cost_usd = _usage_of(reported), self._cost_of_turn()
        calls = None if self._used_tools else 1
        if usage and (by_model := as_objects(quota.get("model_usage"))):
            await self._bill_gemini(usage, by_model)
        elif usage or cost_usd:
            terms = STANDARD if calls == 1 else _SUM
            await self._record.bill(self._model, usage, None, cost_usd=cost_usd, terms=terms, calls=calls)
        elif self._is_unbilled:
            await self._record.bill(self._model, None, None)

    async def _bill_gemini(self, usage: Usage, by_model: list[JsonObject]) -> None:
        """It leaves thoughts out of the output, and tells of its context after each call.

        It does not say which of several models had the cached tokens, so the turn goes to the one that read most.
        """
        most = max(
            by_model, key=lambda each: as_count(as_object(each.get("token_count")).get("input_tokens"))
        )
        usage = replace(usage, output=usage.output + usage.reasoning)
        calls = self._context_updates or None
        model = as_text(most.get("model")) or self._model
        await self._record.bill(model, usage, None, terms=STANDARD if calls == 1 else _SUM, calls=calls)

    def _cost_of_turn(self) -> Decimal | None:
        before, after = self._cost_before, self._cost.total
        if self._bills_each_call or before is None or after is None or after <= before:
            return None
        return after - before


def _usage_of(reported: JsonObject) -> Usage | None:
    """The input should include cached tokens, and the output thoughts. The total shows where they do not."""
    names = ("inputTokens", "cachedReadTokens", "cachedWriteTokens", "outputTokens", "thoughtTokens")
    usage = usage_of(reported, *names)
    if usage is None:
        return None
    cached = usage.cache_read + usage.cache_write
    beyond = as_count(reported.get("totalTokens")) - usage.input - usage.output
    return replace(
        usage,
        input=usage.input if beyond in (cached, cached + usage.reasoning) else max(usage.input - cached, 0),
        output=usage.output
        + (usage.reasoning if beyond in (usage.reasoning, cached + usage.reasoning) else 0),
    )
