"""The rules of docs/architecture.md that are about calls, and that import-linter therefore cannot see."""

import re
from pathlib import Path

import pytest

import respool

SOURCE = Path(respool.__file__).parent


@pytest.mark.parametrize(
    ("pattern", "places"),
    [
        (r"\btx\.(run|rows?|value|insert|update)\b", {"store"}),
        (r"\bsessions\.advance(_idle)?\b", {"sessions/journal"}),
        (
            r"\bOPERATOR\b",
            {"history/keys.py", "store", "sessions/node", "sessions/core/access.py", "server/http/guard.py"},
        ),
        (
            r"\.grants\b",
            {"history/keys.py", "sessions/core/access.py", "sessions/manage/keys.py", "server/api/keys.py"},
        ),
    ],
    ids=["SQL", "moving a head", "acting as the operator", "a key's grants"],
)
def test_each_power_is_used_only_where_it_belongs(pattern, places):
    users = [
        file.relative_to(SOURCE) for file in SOURCE.rglob("*.py") if re.search(pattern, file.read_text())
    ]
    homes = {next((place for place in places if user.is_relative_to(place)), str(user)) for user in users}
    assert homes == places
