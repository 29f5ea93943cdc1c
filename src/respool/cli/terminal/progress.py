"""What a run is doing just now: a command's output, and a retry."""

import math
import time

from rich.text import Text

from respool.cli.output import one_line
from respool.cli.sanitize import visible
from respool.client.results import Entry, Event

_OUTPUT_LINES = 6


class RunProgress:
    """Keeps the progress events that still hold. The animation's thread reads it."""

    def __init__(self) -> None:
        self._outputs: dict[str | None, str] = {}
        self._retry: tuple[Event, float] | None = None

    def take(self, event: Event) -> None:
        match event.type:
            case "output.updated":
                self._outputs = self._outputs | {event.call_id: event.text}
            case "output.ended":
                self._end_output(event.call_id)
            case "retry.scheduled":
                self._retry = event, time.monotonic()
            case "retry.ended":
                self._retry = None

    def saw(self, entry: Entry) -> None:
        """The events that say that something has ended are missed while a connection is lost."""
        self._end_output(entry.call_id)
        if entry.kind == "assistant":
            self._retry = None

    def output_lines(self) -> list[Text]:
        lines = [line for text in self._outputs.values() for line in text.splitlines()[-_OUTPUT_LINES:]]
        return [Text(f"  {visible(line)}", "dim", no_wrap=True, overflow="ellipsis") for line in lines]

    def retry_line(self) -> str | None:
        retry = self._retry
        if retry is None:
            return None
        event, heard_at = retry
        line = f"Retry {event.attempt}" + (f" of {event.max_attempts}" if event.max_attempts else "")
        if event.seconds is not None:
            seconds = math.ceil(heard_at + event.seconds - time.monotonic())
            line += f" in {seconds} s" if seconds > 0 else " is under way"
        return f"{line}. {one_line(event.reason or '')}"

    def _end_output(self, call_id: str | None) -> None:
        self._outputs = {each: text for each, text in self._outputs.items() if each != call_id}
