"""What Claude Code says that a turn has cost, for a limit on models that we have no price for.

It is not billed: for a model that Claude Code does not know either, it is a guess.
"""

from decimal import Decimal

from respool.agents.external.channel import Channel
from respool.agents.external.recorder import Recorder
from respool.safe_json import JsonObject, as_cost, as_object

USAGE_REQUEST = {"subtype": "get_usage", "skip_behaviors": True}


class CostWatch:
    """Follows one process's running total. That comes by itself only at a turn's end, so it is asked for."""

    def __init__(self, total: object = 0) -> None:
        self.is_waiting = False
        self._total = as_cost(total) or Decimal()

    async def ask(self, channel: Channel, record: Recorder) -> None:
        if record.wants_cost and not self.is_waiting:
            self.is_waiting = True
            request = {"type": "control_request", "request_id": "cost", "request": USAGE_REQUEST}
            await channel.program.send(request)

    def take(self, event: JsonObject, record: Recorder) -> None:
        match event:
            case {"type": "control_response", "response": {"request_id": "cost"} as reply}:
                self.is_waiting = False
                session = as_object(as_object(reply.get("response")).get("session"))
                self._reach(session.get("total_cost_usd"), record)
            case {"type": "result"}:
                self._reach(event.get("total_cost_usd"), record)
            case {"type": "conversation_reset"}:
                self._total = Decimal()

    def _reach(self, reported: object, record: Recorder) -> None:
        total = as_cost(reported)
        if total and total > self._total:
            record.spent(total - self._total)
            self._total = total
