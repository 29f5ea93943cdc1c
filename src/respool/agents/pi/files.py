"""Pi's entries, and the session file that holds them. A mark is the id of an entry that a model reads."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from respool import safe_json
from respool.agents.external.driver import AgentError, ConversationLost
from respool.agents.external.needs import is_plain_file
from respool.agents.protocol import Position
from respool.safe_json import JsonObject, as_object

_SPOKEN = ("message", "custom_message", "compaction", "branch_summary")


def role_of(entry: JsonObject) -> str | None:
    return as_object(entry.get("message")).get("role")


def marks_in(entries: Iterable[JsonObject]) -> list[str]:
    spoken = (each for each in entries if each.get("type") in _SPOKEN)
    return [str(each.get("id")) for each in spoken if role_of(each) != "system"]


def end_of(position: Position) -> Position:
    """The file's last mark. It must hold the given one: Pi would take a missing file for a new conversation."""
    path = Path(position.file or "")
    try:
        marks = marks_in(_entries(path))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise ConversationLost(f"Pi's file {path} is gone.") from None
    except OSError as error:
        raise AgentError(f"Pi's file {path} cannot be read: {error.strerror}.") from None
    if position.mark and position.mark not in marks:
        raise ConversationLost(f"Pi's file {path} no longer holds this conversation.")
    return Position(position.session, marks[-1] if marks else None, position.file)


def _entries(path: Path) -> Iterator[JsonObject]:
    """Like Pi, this passes over a line that a crash has torn."""
    if not is_plain_file(path):
        raise FileNotFoundError(path)
    with path.open("rb") as file:
        for line in file:
            try:
                yield as_object(safe_json.loads_fragment(line))
            except safe_json.BadJson:
                continue
