"""Completion at the chat's prompt: commands after a slash, and the project's files after an at sign."""

import heapq
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from respool.cli.output import one_line
from respool.cli.sanitize import visible
from respool.cli.terminal.attachments import mention

_OFFERED = 50
_FRESH_SECONDS = 5
_GIT_SECONDS = 10
_MAX_WALKED_FILES = 50_000
_MENTION = re.compile(r'(?<![^\s(])@(?:"(?P<quoted>[^"]*)|(?P<bare>[^\s"]*))$')
# An agent may have written the repository's config, and a monitor named there would run outside its sandbox.
_LIST_FILES = ("git", "-c", "core.fsmonitor=false", "ls-files", "-z", "-co", "--exclude-standard")


class ChatCompleter(Completer):
    """Completes commands and files. Both are asked for each time, since they change with the session."""

    def __init__(self, commands: Callable[[], Mapping[str, str]], folder: Callable[[], Path]) -> None:
        self._commands = commands
        self._folder = folder
        self._files: list[str] = []
        self._listed: Path | None = None
        self._stale_at = 0.0

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        if found := _MENTION.search(document.current_line_before_cursor):
            for path in self._matching(found["quoted"] or found["bare"] or ""):
                folder, _, name = path.rpartition("/")
                yield Completion(f"{mention(path)} ", -len(found[0]), visible(name), visible(folder))
        elif document.text.startswith("/"):
            for name, description in self._commands().items():
                if name.startswith(document.text):
                    yield Completion(visible(name), -len(document.text), display_meta=one_line(description))

    def _matching(self, typed: str) -> list[str]:
        """The paths that hold `typed`. Those whose name begins with it come first, and then the short ones."""
        folder, wanted = self._folder(), typed.lower().removeprefix("./")
        if folder != self._listed or time.monotonic() > self._stale_at:
            self._files = _project_files(folder)
            self._listed, self._stale_at = folder, time.monotonic() + _FRESH_SECONDS

        def rank(path: str) -> tuple[bool, int, str]:
            return not path.rpartition("/")[2].lower().startswith(wanted), len(path), path

        best = heapq.nsmallest(_OFFERED, (path for path in self._files if wanted in path.lower()), key=rank)
        # Git also lists deleted files and submodules.
        return [path for path in dict.fromkeys(best) if os.path.isfile(folder / path)]  # noqa: PTH113


def _project_files(folder: Path) -> list[str]:
    """What git tracks or would track. Without a repository, the files outside hidden folders."""
    try:
        listed = subprocess.run(
            _LIST_FILES,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_GIT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return [*islice(_walk(folder), _MAX_WALKED_FILES)]
    return listed.stdout.decode(errors="replace").split("\0")[:-1]


def _walk(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
        inside = Path(parent).relative_to(folder)
        yield from (str(inside / name) for name in names)
