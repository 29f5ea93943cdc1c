"""Fixtures: files that the real programs wrote in front of the scripted provider, without their prompts.

    python -m tests.transcripts.keeping NAME FOLDER

A fixture is one JSON file, which maps each path to its rows, its document or its tables.
"""

import json
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from respool.transcripts.source import decompressing

FIXTURES = Path(__file__).with_name("fixtures")
DATABASES = {
    "opencode.db": ("session", "message", "part"),
    "state.db": ("sessions", "messages", "session_model_usage"),
    "openclaw-agent.sqlite": ("session_nodes", "session_windows", "transcript_events"),
}
_LEFT_OUT = {
    "path",
    *(
        "attachment",
        "rendered",
        "sections",
        "toolsAdded",
        "systemMessage",
        "base_instructions",
        "replacement_history",
    ),
    *("replacement_history_metadata", "skillsSnapshot", "systemPromptReport", "toolUseResult", "metadata"),
    *(
        "internal_chat_message_metadata_passthrough",
        "collaboration_mode",
        "permission",
        "agent_nickname",
        "source_details",
    ),
}
_UNREAD_ROWS = ("api-request", "world_state", "atis-latch", "last-prompt", "event_msg")
_LONGEST_KEPT_WORDS = 7


def unpack(name, folder):
    return write_files(json.loads((FIXTURES / f"{name}.json").read_text()), folder)


def write_files(files, folder):
    for path, content in files.items():
        (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
        if file.name in DATABASES:
            write_database(file, content)
        else:
            file.write_text(jsonl(content) if isinstance(content, list) else json.dumps(content, indent=2))
    return folder


def jsonl(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def write_database(file, tables):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("PRAGMA journal_mode = WAL")
        for table, rows in tables.items():
            columns = list(dict.fromkeys(name for row in rows for name in row))
            database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            marks = ", ".join("?" * len(columns))
            database.executemany(
                f"INSERT INTO {table} VALUES ({marks})", ([*map(row.get, columns)] for row in rows)
            )


def keep(name, folder):
    kept = {}
    for file in sorted(folder.rglob("*")):
        path = re.sub(r"^-[^/]*", "project", str(file.relative_to(folder)))
        if file.name in DATABASES:
            kept[path] = _tables(file)
        elif file.name == "sessions.json":
            kept[path] = json.loads(file.read_text())
        elif file.suffix == ".jsonl" and ".trajectory" not in file.name:
            rows = map(json.loads, file.read_text().splitlines())
            kept[path] = [row for row in rows if not row["type"].startswith(_UNREAD_ROWS)]
    text = json.dumps(_stripped(kept), separators=(",", ":"))
    (FIXTURES / f"{name}.json").write_text(text.replace('},{"', '},\n{"') + "\n")


def _tables(file):
    with tempfile.TemporaryDirectory() as folder:
        for each in file.parent.glob(f"{file.name}*"):
            shutil.copy(each, folder)
        with closing(sqlite3.connect(Path(folder, file.name))) as database:
            database.row_factory = sqlite3.Row
            return {
                table: [_plain(dict(row)) for row in database.execute(f"SELECT * FROM {table}")]
                for table in DATABASES[file.name]
            }


def _plain(row):
    if packed := row.pop("event_zstd", None):
        row["event_json"] = decompressing(packed).read().decode()
    return {name: value for name, value in row.items() if value is not None}


def _stripped(value):
    if isinstance(value, dict):
        return {name: _stripped(each) for name, each in value.items() if name not in _LEFT_OUT}
    if isinstance(value, list):
        return [_stripped(each) for each in value]
    if isinstance(value, str) and value.startswith(('{"', '[{"')):
        return json.dumps(_stripped(json.loads(value)))
    if isinstance(value, str) and len(words := value.split()) > _LONGEST_KEPT_WORDS:
        return f"{words[0]} …"
    temporary = rf"{tempfile.gettempdir()}/[^\s<]*?([^/\s<]+\.jsonl)?(?=$|[\s<\]])"
    return re.sub(temporary, r"/project/\1", value) if isinstance(value, str) else value


if __name__ == "__main__":
    keep(sys.argv[1], Path(sys.argv[2]))
