"""Tells the user that a run waits or has ended, if they are not looking."""

from respool.cli.attention import notify
from respool.cli.terminal.live.prompt import LivePrompt
from respool.text import one_line

# Where the terminal does not report its focus, nobody is taken to look after this long without a key.
AWAY_SECONDS = 20
_BODY_LENGTH = 120


class Notices:
    """Decides when to notify."""

    def __init__(self, prompt: LivePrompt) -> None:
        self._prompt = prompt
        self._due: tuple[str, str] | None = None

    def ended(self, title: str, body: str) -> None:
        self.waits(title, body)
        self.cancel()

    def waits(self, title: str, body: str) -> None:
        """Without focus reports this stays due: the user may have walked off just before the question."""
        self._due = title, one_line(body, _BODY_LENGTH)
        self.tick()

    def cancel(self) -> None:
        self._due = None

    def tick(self) -> None:
        has_focus = self._prompt.has_focus
        if self._due is None or (has_focus is None and self._prompt.idle_seconds < AWAY_SECONDS):
            return
        if not has_focus:
            notify(*self._due)
        self._due = None
