"""What the keys do, besides editing."""

import os
import signal
import time
from collections.abc import Callable

from prompt_toolkit.application import get_app, run_in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, has_completions
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from respool.cli.sanitize import visible
from respool.cli.terminal.editor import continues_line
from respool.cli.terminal.live.device import ESCAPE, FOCUS_IN, FOCUS_OUT
from respool.cli.terminal.live.fields import Fields
from respool.cli.terminal.live.intents import Answer, Intent, Line, Wish
from respool.cli.terminal.live.layout import Frame
from respool.cli.terminal.slash import is_command, is_ours
from respool.text import with_lf

_SUSPENDING_SECONDS = 0.1

_Handler = Callable[[KeyPressEvent], object]


class ChatKeys:
    """The prompt's key bindings. They change the fields, and `tell` the chat what the user wants."""

    def __init__(self, fields: Fields, frame: Callable[[], Frame], tell: Callable[[Intent], None]) -> None:
        self._fields = fields
        self._frame = frame
        self._tell = tell
        answering = Condition(lambda: fields.is_answering)
        asked = Condition(lambda: fields.question is not None)
        choosing = answering & Condition(lambda: bool(fields.question and fields.question.choices))
        empty = Condition(lambda: not fields.current.text)
        has_queue = Condition(lambda: frame().has_queue)
        taken = Condition(lambda: fields.took_the_keys)

        fields.message.accept_handler = self._send_edited
        self.bindings = KeyBindings()
        add = self.bindings.add
        add("enter", filter=~answering)(self._enter)
        add("enter", filter=answering)(self._answer)
        add("escape", "enter")(self._in_message(lambda _: fields.message.insert_text("\n")))
        add("c-x", "c-e")(self._in_message(lambda _: fields.message.open_in_editor(validate_and_handle=True)))
        add("c-s")(self._in_message(lambda _: self._send(steers=True)))
        add("!", filter=taken & empty)(self._in_message(lambda _: fields.message.insert_text("!")))
        add(ESCAPE)(self._escape)
        add("c-c")(self._interrupt)
        add("c-d", filter=empty)(self._end)
        add("c-z")(lambda _: run_in_terminal(_suspend))
        add("tab", filter=asked & ~has_completions)(lambda _: fields.switch())
        add("tab", filter=(~answering | taken) & Condition(_is_pasting))(
            self._in_message(lambda _: fields.message.insert_text("\t"))
        )
        add("s-tab", filter=~has_completions)(lambda _: tell(Wish.TOGGLE_PLAN))
        add("up", filter=~answering & empty & has_queue)(lambda _: tell(Wish.TAKE_BACK))
        add("up", filter=choosing)(lambda _: fields.move_choice(-1))
        add("down", filter=choosing)(lambda _: fields.move_choice(1))
        add("/", filter=~answering & Condition(fields.holds_only_the_draft))(self._start_command)
        add(Keys.BracketedPaste)(lambda event: fields.paste(visible(with_lf(event.data))))
        add(*FOCUS_IN)(lambda _: setattr(fields, "has_focus", True))
        add(*FOCUS_OUT)(lambda _: setattr(fields, "has_focus", False))

    def _in_message(self, handle: _Handler) -> _Handler:
        """For a key that only a message has a use for. If a question has taken the keys, it gives them back."""

        def handle_in_message(event: KeyPressEvent) -> None:
            self._fields.give_keys_back()
            if not self._fields.is_answering:
                handle(event)

        return handle_in_message

    def _enter(self, _: KeyPressEvent) -> None:
        fields, message = self._fields, self._fields.message
        chosen = message.complete_state and message.complete_state.current_completion
        if chosen and chosen.text.startswith("@"):
            message.complete_state = None
        elif _is_pasting() and not is_command(message.text):
            message.insert_text("\n")
        elif fields.holds_a_letter() and (fields.question or fields.is_left_over):
            return  # an answer that came too early or too late, which must not go to the agent as a message
        elif not continues_line(message):
            self._send(steers=False)

    def _send_edited(self, _: Buffer) -> bool:
        self._send(steers=False)
        return False

    def _send(self, *, steers: bool) -> None:
        if text := self._fields.take_message():
            self._tell(Line(text, steers))

    def _answer(self, event: KeyPressEvent) -> None:
        fields = self._fields
        assert fields.question
        text = fields.answer.text
        is_no_answer = text.endswith("\\") or is_ours(text) or _is_pasting()
        if fields.took_the_keys and is_no_answer:
            fields.give_keys_back()
            self._enter(event)
        elif fields.question.is_sudden and not text:
            return  # Enter alone decides nothing
        elif not fields.question.choices:
            self._reply(text)
        elif matching := fields.matching_choices():
            self._reply(str(matching[fields.choice][0]))

    def _reply(self, text: str) -> None:
        fields = self._fields
        assert fields.question
        self._tell(Answer(fields.question, text))
        fields.answer.reset()
        fields.ask(None)

    def _escape(self, _: KeyPressEvent) -> None:
        if self._fields.message.complete_state:
            self._fields.message.cancel_completion()
        else:
            self._tell(Wish.STOP)

    def _interrupt(self, _: KeyPressEvent) -> None:
        if not (self._frame().is_running or self._fields.question):
            self._fields.take_message()
        self._tell(Wish.INTERRUPT)

    def _end(self, _: KeyPressEvent) -> None:
        self._tell(Wish.INTERRUPT if self._fields.question else Wish.LEAVE)

    def _start_command(self, _: KeyPressEvent) -> None:
        """Put the draft into the history, or a /redo would be added to the message that /undo has put back."""
        self._fields.take_message()
        self._fields.message.insert_text("/")


def _is_pasting() -> bool:
    """Whether more text came in one piece with this key, as it does from a terminal that does not mark pastes."""
    waiting = get_app().key_processor.input_queue
    return any(not isinstance(press.key, Keys) for press in waiting)


def _suspend() -> None:
    os.killpg(0, signal.SIGTSTP)
    time.sleep(_SUSPENDING_SECONDS)  # another thread gets the signal, and this one must not draw meanwhile
