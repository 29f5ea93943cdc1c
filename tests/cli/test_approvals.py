"""What the terminal shows of a call before it asks."""

import json
import time

import pytest

from respool.cli.terminal.tool_calls import details
from respool.client.results import Approval
from tests.scripted import Reply
from tests.support.native import shell, write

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


def test_the_real_diff_is_shown_and_shown_again_after_an_edit_by_hand(terminal, server, provider, folder):
    (folder / "a").write_text("one\n")
    provider.script(write("a", "two\n"), Reply("finished"))
    with terminal("run", "go") as run:
        run.expect("-one")
        run.expect("[a]lways allows every call of write")
        (folder / "a").write_text("mine\n")
        run.answer("y")
        run.expect("nothing was allowed")
        run.expect("-mine")
        assert (folder / "a").read_text() == "mine\n"
        run.answer("y")
        assert run.exit_status() == 0
    assert (folder / "a").read_text() == "two\n"


def test_neither_a_repeated_key_nor_an_empty_always_answers(terminal, server, provider, folder):
    provider.script(shell("touch first", "echo hi > second"), Reply("finished"))
    with terminal("run", "go") as run:
        run.answer("y", end="")
        answered_at = time.monotonic()
        run.press("\ry\r")
        run.expect("│ echo hi > second")
        # On a busy machine the pause that ends the typing may be over, and then these keys would be an answer.
        if time.monotonic() - answered_at < 0.4:
            run.press("y\r")
        run.answer("always")
        run.expect("only be allowed once")
        run.answer("n")
        assert run.exit_status() == 0
    assert "Allow? [y]es, [n]o" in run.text
    assert [path.name for path in folder.iterdir()] == ["first"]
