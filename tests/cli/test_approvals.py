"""What the terminal shows of a call before it asks."""

import json

import pytest

from respool.cli.terminal.tool_calls import details
from respool.client.results import Approval

ADDED = {"path": "a", "kind": {"type": "add"}, "diff": "one\n"}
MOVED = {"path": "b", "kind": {"type": "update", "move_path": "c"}, "diff": "-two\n+three\n"}


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        ({"path": "a", "old": "x", "new": "y", "all": True}, ["path: a", "all: true", "-x", "+y"]),
        ({"changes": [ADDED, MOVED]}, ["add a", "+one", "update b, moved to c", "-two", "+three"]),
        ({"changes": "\x1b[2J"}, ["changes: ␛[2J"]),
    ],
)
def test_a_change_is_a_diff_and_no_argument_is_hidden(arguments, lines):
    fields = {"call_id": "1", "kind": "tool", "name": "edit", "command": None, "text": None, "choices": []}
    assert [line.plain for line in details(Approval(arguments=json.dumps(arguments), **fields))] == lines
