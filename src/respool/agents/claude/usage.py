"""Claude Code's usage.

Its stream shows no summary's call, and a child agent's before the output is counted. Its totals hold those,
but run on across turns and restarts. So calls are billed as they stream, and a total gives only what is left.
"""

from respool.agents.external.recorder import Recorder
from respool.history.usage import Purpose, Usage, usage_of
from respool.safe_json import JsonObject

_OF_A_CALL = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_OF_A_TOTAL = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")


class UsageTracker:
    """Bills one process's calls, from the `totals` that it started with. If unknown, its first total bills nothing."""

    def __init__(self, totals: JsonObject | None) -> None:
        self._totals = None if totals is None else _by_model(totals)
        self._seen: dict[str, tuple[str, Usage]] = {}
        self._held: JsonObject | None = None

    def reset(self) -> None:
        self._totals = {}

    async def bill(self, record: Recorder, message: JsonObject) -> None:
        if self._note(message):
            await record.bill(*self._seen[message["id"]], message["id"])

    async def bill_child(self, record: Recorder, message: JsonObject) -> None:
        """The latest call is held back, to take the output that the next total reveals."""
        if self._note(message):
            await self.release(record)
            self._held = message

    async def release(self, record: Recorder, more: Usage = Usage()) -> None:  # noqa: B008
        if held := self._held:
            self._held = None
            model, usage = self._seen[held["id"]]
            await record.bill(model, usage + more, held["id"])

    async def settle(self, record: Recorder, totals: JsonObject, purpose: Purpose) -> None:
        now = _by_model(totals)
        rest = self._rest(now)
        if self._held and not rest.prompt:
            await self.release(record, rest)
        else:
            await self.release(record)
            if rest.prompt:
                await record.bill(self._likeliest_model(now), rest, None, purpose=purpose)
        self._totals = now or self._totals
        self._seen = {}

    def _note(self, message: JsonObject) -> bool:
        """Remember a call, and say whether it is new: a message comes once for each of its blocks."""
        if message["id"] in self._seen:
            return False
        self._seen[message["id"]] = (message["model"], _usage(message.get("usage") or {}, _OF_A_CALL))
        return True

    def _rest(self, now: dict[str, Usage]) -> Usage:
        """What the totals hold beyond known calls, over all models: a total may name a model in another way."""
        if self._totals is None:
            return Usage()
        counted = sum([*self._totals.values(), *(usage for _, usage in self._seen.values())], Usage())
        return sum(now.values(), Usage()).beyond(counted)

    def _likeliest_model(self, now: dict[str, Usage]) -> str:
        def unexplained(model: str) -> int:
            seen = sum(usage.prompt for name, usage in self._seen.values() if name.startswith(model))
            return now[model].prompt - (self._totals or {}).get(model, Usage()).prompt - seen

        return max(now, key=unexplained)


def _by_model(totals: JsonObject) -> dict[str, Usage]:
    """A name may end in the size of its window, as in `[1m]`."""
    found: dict[str, Usage] = {}
    for name, total in totals.items():
        model = name.partition("[")[0]
        found[model] = found.get(model, Usage()) + _usage(total, _OF_A_TOTAL)
    return found


def _usage(counts: JsonObject, names: tuple[str, ...]) -> Usage:
    return usage_of(counts, *names) or Usage()
