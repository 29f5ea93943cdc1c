"""Which attached files to hide after a provider's refusal. Otherwise every later turn would be refused too."""

import re

from respool.context.view import Context
from respool.history.entries import files
from respool.history.parts import File

# Servers that take no files rarely say so in those words: the last two are llama.cpp's and Ollama's.
_ABOUT_FILES = re.compile(
    r"(\b|_)(file|pdf|document)s?(\b|_)|unsupported content|invalid message format", re.IGNORECASE
)


def is_about_files(complaint: str) -> bool:
    return _ABOUT_FILES.search(complaint) is not None


def suspects(context: Context, attempt: int) -> list[File]:
    """First those of the newest message that has any, and then all."""
    by_message = [found for found in map(files, context.messages) if found]
    return [file for found in (by_message if attempt else by_message[-1:]) for file in found]
