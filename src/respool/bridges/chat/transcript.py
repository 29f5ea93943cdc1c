"""What a run has said and is doing, as a chat shows it. No I/O."""

import re
from collections.abc import Collection, Iterable

from respool.bridges.chat.markup.quoting import literal
from respool.client.results import Entry, Event, Run
from respool.client.tool_arguments import subject_of
from respool.text import listed, one_line

_FENCE = re.compile(r"^ ?(`{3,}|~{3,})([^`\n]*)$", re.MULTILINE)
_ENDINGS = {
    "stopped": "Stopped.",
    "withdrawn": "This message was taken back before it ran.",
    "superseded": "Another message interrupted this one.",
    "server_stopped": "The server stopped before this was finished.",
}
_HOLDS = {
    "stopped": "the run before it was stopped",
    "failed": "the run before it failed",
    "rewound": "the session was rewound",
}
RESUMED = "The server restarted during this answer, which then went on."


class Transcript:
    """The steps of a run and of those that resume it. The caller may add to `run_ids`."""

    def __init__(self, run_ids: Collection[str]) -> None:
        self._run_ids = run_ids
        self._steps: dict[int, Entry] = {}
        self._finished_calls: set[str | None] = set()
        self._draft = ""
        self._is_our_draft = False
        self._retry = ""

    @property
    def last_step(self) -> int:
        return max(self._steps, default=0)

    def add(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.run_id in self._run_ids and entry.kind == "assistant":
                self._steps[int(entry.id.removeprefix("e"))] = entry
            elif entry.kind == "tool_result":
                self._finished_calls.add(entry.call_id)

    def take(self, event: Event) -> None:
        match event.type:
            case "text.delta" | "reasoning.delta":
                if event.first:
                    self._draft, self._is_our_draft = "", event.run_id in self._run_ids
                if self._is_our_draft and event.type == "text.delta":
                    self._draft += event.text
            case "entry.added" if event.entry:
                if event.entry.kind == "assistant":
                    self.drop_draft()
                self.add([event.entry])
            case "retry.scheduled":
                self._retry = f"Trying the model again. {event.reason or ''}"
            case "retry.ended" | "run.finished":
                self._retry = ""

    def drop_draft(self) -> None:
        self._draft, self._is_our_draft = "", False

    def text(self, after: int) -> str:
        """The model's words in the steps behind `after`, and those that it is writing."""
        steps = [self._steps[number].text for number in sorted(self._steps) if number > after]
        return paragraphs(*map(_with_fence_closed, [*steps, self._draft]))

    def tools(self, after: int) -> str:
        """One line on the tools that the steps behind `after` have called."""
        names = [call.name for number, step in self._steps.items() if number > after for call in step.calls]
        return remark(f"Tools: {listed([*dict.fromkeys(names)], 10)}") if names else ""

    def activity(self, run: Run) -> str:
        """One line on what an unfinished run is at, if it is not writing."""
        if run.held:
            why = _HOLDS.get(run.hold_reason or "", "the queue is held")
            return remark(f"Not started, because {why}. Your next message lets it go on, and /stop drops it.")
        if self._retry:
            return remark(self._retry)
        calls = self._steps[self.last_step].calls if self._steps and run.status == "running" else []
        open_call = next((call for call in calls if call.call_id not in self._finished_calls), None)
        if open_call is None:
            return ""
        return remark(one_line(f"{open_call.name} {subject_of(open_call.arguments)}", 100) + " …")


def _with_fence_closed(text: str) -> str:
    """A text that breaks off in a code block would take what follows into it."""
    opening = ""
    for fence, rest in _FENCE.findall(text):
        if not opening:
            opening = fence
        elif fence.startswith(opening) and not rest.strip():
            opening = ""
    return f"{text.rstrip()}\n{opening}" if opening else text


def ending(status: str, reason: str | None, error: str | None) -> str:
    """How a run ended, unless it simply completed."""
    if reason in _ENDINGS:
        return remark(_ENDINGS[reason])
    if error:
        return remark(f"{'That failed' if status == 'failed' else 'Stopped'}. {error}")
    if status == "completed":
        return remark(f"The answer was cut short ({reason.replace('_', ' ')}).") if reason else ""
    return remark(f"The run ended as {status}.")


def remark(text: str) -> str:
    """The bridge's own words, set apart from the model's."""
    return f"*{literal(one_line(text, 1000))}*"


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip("\n") for text in texts if text.strip())
