"""Tells what a person typed from what they attached. A text file is a `Text` part, which any agent can read."""

from respool.history.entries import UserMessage
from respool.history.parts import File, InputPart, Text


def text_file(name: str, content: str) -> Text:
    return Text(_heading(name) + content, filename=name)


def content_of(file: Text) -> str:
    return file.text.removeprefix(_heading(file.filename or ""))


def text_files(message: UserMessage) -> list[Text]:
    return [part for part in message.parts if isinstance(part, Text) and part.filename]


def file_names(message: UserMessage) -> list[str]:
    others = [part.name for part in message.parts if isinstance(part, File)]
    return [*(part.filename or "" for part in text_files(message)), *others]


def typed_text(message: UserMessage) -> str:
    return "\n".join(part.text for part in message.parts if isinstance(part, Text) and not part.filename)


def retyped(message: UserMessage, text: str) -> UserMessage:
    """A user's message with `text` in the place of what was typed, and the same attachments."""
    typed: list[InputPart] = [Text(text)] if text else []
    attached = [part for part in message.parts if not isinstance(part, Text) or part.filename]
    return UserMessage((*typed, *attached))


def _heading(name: str) -> str:
    return f"The file {name}:\n"
