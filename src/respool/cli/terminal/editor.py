"""Line editing. History is kept in memory only: what a user deletes must not live on in a file."""

import sys
from collections.abc import Iterator, Mapping

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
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
    buffer = event.current_buffer
    if buffer.document.char_before_cursor == "\\" and buffer.cursor_position:
        buffer.delete_before_cursor()
        buffer.insert_text("\n")
    else:
        buffer.validate_and_handle()


class Editor:
    """The chat's multi-line prompt, with history and completion of slash commands."""

    def __init__(self, prompt: str, commands: Mapping[str, str], history: list[str]) -> None:
        self._draft = Document()
        own_keys = KeyBindings()
        own_keys.add("/", filter=Condition(self._holds_only_the_draft))(self._start_command)
        self._session: PromptSession[str] = PromptSession(
            [("bold ansicyan", prompt)],
            multiline=True,
            prompt_continuation=" " * len(prompt),
            history=InMemoryHistory([*map(visible, history)]),
            completer=_Commands(commands),
            complete_while_typing=Condition(lambda: self._session.default_buffer.text.startswith("/")),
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


class _Commands(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        for name, description in self._commands.items():
            if document.text and name.startswith(document.text):
                yield Completion(name, -len(document.text), display_meta=description)


def _output() -> Output:
    output = create_output(sys.stderr)
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False  # nothing here needs the cursor's place, and some terminals never tell it
    return output
