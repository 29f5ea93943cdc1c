"""What an import did, as the command and the page tell it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from respool.text import clean
from respool.transcripts.source import Problem


@dataclass(slots=True)
class ImportReport:
    """What an import did. `driven` counts the sessions left out because Respool ran them, and has them already.

    `deleted` lists those left out because they were deleted after an earlier import.
    """

    files: int = 0
    sessions: dict[str, dict[str, Any]] = field(default_factory=dict)
    driven: int = 0
    deleted: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    has_refused_snapshots: bool = False
    problems: list[Problem] = field(default_factory=list)
    skipped: list[Problem] = field(default_factory=list)

    def total(self, name: str) -> int:
        return sum(each[name] for each in self.sessions.values())

    def to_json(self, name_of: Callable[[Path], object] = str) -> dict[str, Any]:
        def listed(found: list[Problem]) -> list[dict[str, object]]:
            return [
                {"file": clean(str(name_of(each.file))), "line": each.line, "cause": each.cause}
                for each in found
            ]

        return {
            "files": self.files,
            "entries": self.total("entries"),
            "calls": self.total("calls"),
            "driven": self.driven,
            "sessions": [*self.sessions.values()],
            "deleted": [*self.deleted.values()],
            "problems": listed(self.problems),
            "skipped": listed(self.skipped),
        }
