"""The file tools obey the sandbox's bounds, though they run in the server."""

import pytest

from respool.tools import file_tools
from tests.scripted import Call, Reply
from tests.support.native import Session

pytestmark = pytest.mark.sandbox


def told(session, provider, *calls):
    provider.script(Reply(calls=[Call(name, arguments) for name, arguments in calls]), Reply("done"))
    session.say("go")
    results = session.entries("tool_result")[-len(calls) :]
    return [session.server.get(f"/api/entries/{each['id']}")["text"] for each in results]


def test_they_neither_write_gits_hooks_nor_read_what_is_hidden(serve, project, provider):
    (project / "respool.toml").write_text("SECRET")
    server = serve(config_file=project / "respool.toml")
    session = Session.create(server, project, approval="auto", sandbox="workspace")
    assert told(
        session,
        provider,
        ("write", {"path": ".git/hooks/pre-commit", "content": "evil"}),
        ("edit", {"path": ".git/config", "old": "[core]", "new": "[core]\nfsmonitor = evil"}),
        ("write", {"path": ".git/commondir", "content": "../evil"}),
        ("read", {"path": "respool.toml"}),
        ("write", {"path": "a/b", "content": "1"}),
    ) == [
        ".git/hooks/pre-commit is read-only in the sandbox.",
        ".git/config is read-only in the sandbox.",
        ".git/commondir is read-only in the sandbox.",
        "respool.toml is hidden by the sandbox.",
        "Wrote 1 bytes to a/b.",
    ]


@pytest.mark.parametrize(
    ("call", "checks"),
    [
        (("read", {"path": "d/id"}), 1),
        (("read", {"path": "d"}), 1),
        (("write", {"path": "d/id", "content": "x"}), 2),
    ],
)
def test_a_folder_that_becomes_a_link_after_the_check_is_not_followed(
    session, project, home, provider, monkeypatch, call, checks
):
    (project / "d").mkdir()
    locate, located = file_tools.locate, []

    def locate_then_swap(*arguments, **options):
        located.append(locate(*arguments, **options))
        if len(located) == checks:
            (project / "d").rmdir()
            (project / "d").symlink_to(home / ".ssh")
        return located[-1]

    monkeypatch.setattr(file_tools, "locate", locate_then_swap)
    [text] = told(session, provider, call)
    assert (text.endswith(": Not a directory."), (home / ".ssh/id").read_text()) == (True, "SECRET")
