"""The prompt that stays. It reads keys in a thread of its own, and all that is printed goes above it."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial

from prompt_toolkit import Application
from prompt_toolkit.completion import Completer

from respool.cli.output import say
from respool.cli.terminal.live.device import Keyboard, Printed, open_display, print_above
from respool.cli.terminal.live.fields import Fields
from respool.cli.terminal.live.intents import Intent, Question, Wish
from respool.cli.terminal.live.keys import ChatKeys
from respool.cli.terminal.live.layout import STYLE, Frame, build_layout

# How long after an escape the rest of a sequence may come.
_ESCAPE_SECONDS = 0.1
# How long printed text waits for the next frame. The last one may still show that text as unfinished.
_PRINTING_SECONDS = 0.05


class LivePrompt:
    """The prompt, as the main thread uses it. `tell` is called in the prompt's thread."""

    def __init__(self, completer: Completer, tell: Callable[[Intent], None]) -> None:
        self._tell = tell
        self._fields = Fields(completer)
        self._frame = self._last_given = Frame()
        self._printed: list[str] = []
        self._display = open_display()
        self._size = self._display.get_size()
        keys = ChatKeys(self._fields, lambda: self._frame, tell)
        self._app: Application[None] = Application(
            build_layout(self._fields, lambda: self._frame),
            STYLE,
            key_bindings=keys.bindings,
            erase_when_done=True,
            terminal_size_polling_interval=None,
            before_render=self._before_render,
            input=Keyboard(sys.stdin),
            output=self._display,
        )
        self._app.ttimeoutlen = _ESCAPE_SECONDS
        self._app.key_processor.after_key_press += self._after_key

    @contextmanager
    def shown(self) -> Iterator[None]:
        print(file=sys.stderr)  # so that it does not start in the top row, which `Display` keeps free
        is_ready = threading.Event()
        thread = threading.Thread(target=self._run, args=[is_ready], daemon=True)
        thread.start()
        is_ready.wait()
        printed = Printed(lambda text: self._change(partial(self._printed.append, text), _PRINTING_SECONDS))
        try:
            with redirect_stdout(printed), redirect_stderr(printed):
                yield
        finally:
            self._change(self._app.exit)
            thread.join()
            if unsent := self._fields.message.text or self._fields.answer.text:
                say(f"Not sent: {unsent}", "yellow")

    @property
    def has_focus(self) -> bool | None:
        """Whether the terminal is the window in front. None if it has not said."""
        return self._fields.has_focus

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self._fields.last_key_at

    def draw(self, frame: Frame) -> None:
        """Call it now and then, even with the same frame. That is when a new size and a pause in typing are noticed."""
        is_pending = self._fields.question and not self._fields.is_answering
        if frame != self._last_given or is_pending or self._display.get_size() != self._size:
            self._last_given = frame
            self._change(partial(setattr, self, "_frame", frame))

    def ask(self, question: Question | None) -> None:
        self._change(partial(self._fields.ask, question))

    def offer(self, draft: str) -> None:
        self._change(partial(self._fields.offer, draft))

    def remember(self, lines: list[str]) -> None:
        self._change(partial(self._fields.remember, lines))

    def _change(self, change: Callable[[], object], seconds: float = 0) -> None:
        """Make a change in the prompt's thread, after those before it, and show it within `seconds`."""

        def apply() -> None:
            change()
            asyncio.get_running_loop().call_later(seconds, self._app.invalidate)

        loop, context = self._app.loop, self._app.context
        if loop and context is not None:
            with suppress(RuntimeError):  # the terminal is gone, and the loop has just closed
                loop.call_soon_threadsafe(apply, context=context.copy())

    def _run(self, is_ready: threading.Event) -> None:
        try:
            with suppress(EOFError):
                self._app.run(pre_run=is_ready.set)
        finally:
            is_ready.set()
            self._tell(Wish.TERMINATE if self._app.input.closed else Wish.LEAVE)

    def _after_key(self, _: object) -> None:
        self._fields.saw_key()
        self._app.layout.focus(self._fields.current)

    def _before_render(self, app: Application[None]) -> None:
        size = self._display.get_size()
        self._fields.will_be_drawn()
        app.layout.focus(self._fields.current)
        if (self._printed or size != self._size) and app.renderer.last_rendered_screen:
            print_above(app, self._display, "".join(self._printed), self._size)
            self._printed.clear()
        elif self._printed:  # nothing is drawn yet, as after an editor or Ctrl-Z
            self._display.write_raw("".join(self._printed))
            self._printed.clear()
        self._size = size
