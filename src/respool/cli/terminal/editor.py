"""Line editing. History is kept in memory only: what a user deletes must not live on in a file."""

import sys

from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent, merge_key_bindings
from prompt_toolkit.output import Output, create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from respool.cli.sanitize import visible

_keys = KeyBindings()


@_keys.add("escape", "enter")
def _new_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


@_keys.add("enter")
def _send(event: KeyPressEvent) -> None:
    if not continues_line(event.current_buffer):
        event.current_buffer.validate_and_handle()


def continues_line(buffer: Buffer) -> bool:
    """Turn a backslash before the cursor into a new line. False if there is none."""
    is_continued = buffer.document.text_before_cursor.endswith("\\")
    if is_continued:
        buffer.delete_before_cursor()
        buffer.insert_text("\n")
    return is_continued


class Editor:
    """A multi-line prompt between turns, with history and completion."""

    def __init__(self, prompt: str, completer: Completer, history: list[str]) -> None:
        self._draft = Document()
        own_keys = KeyBindings()
        own_keys.add("/", filter=Condition(self._holds_only_the_draft))(self._start_command)
        self._session: PromptSession[str] = PromptSession(
            [("bold ansicyan", prompt)],
            multiline=True,
            prompt_continuation=" " * len(prompt),
            history=InMemoryHistory([*map(visible, history)]),
            completer=ThreadedCompleter(completer),
            reserve_space_for_menu=0,
            key_bindings=merge_key_bindings([_keys, own_keys]),
            enable_suspend=True,
            enable_open_in_editor=True,
            output=_output(),
        )

    def read(self, draft: str) -> str:
        self._draft = Document(visible(draft))
        return self._session.prompt(default=self._draft)

    def _holds_only_the_draft(self) -> bool:
        return bool(self._draft.text) and self._session.default_buffer.document == self._draft

    def _start_command(self, event: KeyPressEvent) -> None:
        """Put the draft into the history, or a /redo would be added to the message that /undo has put back."""
        event.current_buffer.history.append_string(self._draft.text)
        event.current_buffer.text = ""
        event.current_buffer.insert_text("/")


def read_answer(question: str) -> str:
    session: PromptSession[str] = PromptSession([("bold", visible(question))], output=_output())
    clear_typeahead(session.input)
    return session.prompt()


def _output() -> Output:
    output = create_output(sys.stderr)
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False  # nothing here needs the cursor's place, and some terminals never tell it
    return output
