"""What child agents do. It is shown as the output of the call that started them, and kept with its result."""

from collections import defaultdict

import orjson

from respool.agents.external.recorder import Recorder
from respool.safe_json import JsonObject, cleaned

_LINE_LENGTH = 500


class ChildAgentLog:
    """Collects child agents' steps, a line each, by the call that started them."""

    def __init__(self, record: Recorder) -> None:
        self._record = record
        self._lines: defaultdict[str, list[str]] = defaultdict(list)

    def said(self, call_id: str, text: str) -> None:
        if line := " ".join(text[:_LINE_LENGTH].split()):
            self._lines[call_id].append(line)
            self._record.output(call_id, f"{line}\n")

    def called(self, call_id: str, tool: str, arguments: JsonObject) -> None:
        self.said(call_id, f"{tool} {orjson.dumps(cleaned(arguments)).decode()}")

    def report(self, call_id: str) -> list[str]:
        """What to add to the call's result, if it started a child."""
        lines = self._lines.pop(call_id, [])
        return ["\n".join(["The child agent's steps:", *lines])] if lines else []
