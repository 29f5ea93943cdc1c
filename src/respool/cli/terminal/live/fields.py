"""The two places where keys can go, the message and the answer to a question, and the rule for which gets them."""

import time

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory

from respool.cli.sanitize import visible
from respool.cli.terminal.live.intents import Question

# A sudden question gets the keys only once it could be seen for this long, and the message was left alone for that.
_SEEN_SECONDS = 0.5
_QUIET_SECONDS = 1.0


class Fields:
    """The state of the prompt. Only the prompt's thread changes it."""

    def __init__(self, completer: Completer) -> None:
        self.message = Buffer(
            completer=ThreadedCompleter(completer), history=InMemoryHistory(), complete_while_typing=True
        )
        self.answer = Buffer(multiline=False, on_text_changed=lambda _: self.move_choice(-self.choice))
        self.question: Question | None = None
        self.choice = 0
        self.is_answering = False
        # Whether the user has moved between the fields. The keys then stay where they were put.
        self.was_switched = False
        # Whether the message began as the answer to a question that is gone.
        self.is_left_over = False
        # None until the terminal has reported it.
        self.has_focus: bool | None = None
        self.last_key_at = time.monotonic()
        self._typed_at = 0.0
        # When the question was first drawn, which is late if an editor or a shell had the terminal.
        self._shown_at: float | None = None
        self._draft = Document()

    @property
    def current(self) -> Buffer:
        return self.answer if self.is_answering else self.message

    def ask(self, question: Question | None) -> None:
        """Show a question, or take it away. What was typed towards one that is gone is kept as the message."""
        if self.answer.text and self.question and not self.question.choices:
            self.offer(self.answer.text)
            self.is_left_over = True
        self.answer.reset()
        self.question, self.choice = question, 0
        self.is_answering = self.was_switched = False
        self._shown_at = None
        self._answer_if_safe()

    def will_be_drawn(self) -> None:
        self._shown_at = self._shown_at or time.monotonic()
        self._answer_if_safe()

    def _answer_if_safe(self) -> None:
        """Give the keys to the question, unless they may be meant for the message."""
        if self.question is None or self.was_switched:
            return
        is_empty = not self.message.text
        if not self.question.is_sudden:
            self.is_answering |= is_empty or self.holds_only_the_draft()
        elif self._shown_at:
            safe_at = max(self._shown_at + _SEEN_SECONDS, self._typed_at + _QUIET_SECONDS)
            self.is_answering |= is_empty and time.monotonic() >= safe_at

    @property
    def took_the_keys(self) -> bool:
        """Whether a sudden question has the keys without the user having gone there."""
        return self.is_answering and not self.was_switched and bool(self.question and self.question.is_sudden)

    def give_keys_back(self) -> None:
        """What the question took has turned out to be a message."""
        if self.took_the_keys:
            _move(self.answer, self.message)
            self.is_answering = False

    def switch(self) -> None:
        """Go to the other field. A lone letter moves to the question, and words move to an empty message."""
        if self.is_answering and not self.message.text:
            _move(self.answer, self.message)
        elif not self.is_answering and self.holds_a_letter():
            _move(self.message, self.answer)
        self.is_answering, self.was_switched = not self.is_answering, True

    def holds_a_letter(self) -> bool:
        text = self.message.text
        return len(text) == 1 and text.isascii() and text.isalnum()

    def saw_key(self) -> None:
        self.last_key_at = time.monotonic()
        if not self.is_answering:
            self._typed_at = self.last_key_at

    def paste(self, text: str) -> None:
        """A paste may have begun before the question came. It is an answer only if the user went there."""
        if not (self.was_switched or self.answer.text):
            self.is_answering = False
        self.current.insert_text(text)

    def take_message(self) -> str:
        text, self.is_left_over = self.message.text, False
        self.message.reset(append_to_history=True)
        return text.strip()

    def offer(self, draft: str) -> None:
        """Put text into the message, before whatever has been typed meanwhile. A command is left alone."""
        if self.message.text.startswith("/"):
            self.remember([draft])
            return
        self._draft = Document(visible(draft))
        self.message.document = Document("\n".join(filter(None, (self._draft.text, self.message.text))))

    def holds_only_the_draft(self) -> bool:
        return bool(self._draft.text) and self.message.document == self._draft

    def remember(self, lines: list[str]) -> None:
        for line in lines:
            self.message.history.append_string(visible(line))
        self.message.reset(self.message.document)  # it loads the history anew

    def matching_choices(self) -> list[tuple[int, str]]:
        """The question's choices that hold every typed word, each with its index."""
        words = self.answer.text.lower().split()
        choices = enumerate(self.question.choices if self.question else ())
        return [(index, label) for index, label in choices if all(word in label.lower() for word in words)]

    def move_choice(self, rows: int) -> None:
        self.choice = (self.choice + rows) % max(len(self.matching_choices()), 1)


def _move(source: Buffer, destination: Buffer) -> None:
    destination.insert_text(source.text)
    source.reset()
