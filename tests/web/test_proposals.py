"""The diff that an approval's card shows."""

import pytest

from tests.rewind.support import fill
from tests.scripted import Call, Reply
from tests.support.native import Session, write


def proposal_for(server, provider, folder, reply):
    provider.script(reply)
    run = Session.create(server, folder).say("change it")
    return server.get(f"/web/runs/{run['id']}/proposal", call_id=run["pending_approvals"][0]["call_id"])


@pytest.fixture(autouse=True)
def files(folder):
    secret = "A=1\nKEY=hunter2\n"
    fill(folder, {".gitignore": ".env\nnode_modules\n", ".env": secret, "node_modules/.npmrc": secret})
    fill(folder, {"src/open": "A=1\n"})
    (folder / "link").symlink_to(".env")


@pytest.mark.parametrize(
    "reply",
    [
        write(".env", "A=2\n"),
        write("link", "A=2\n"),
        write("node_modules/.npmrc", "A=2\n"),
        Reply(calls=[Call("edit", {"path": ".env", "old": "A=1", "new": "A=2"})]),
    ],
    ids=["written", "through a link", "not held", "edited"],
)
def test_the_content_of_an_ignored_file_is_withheld(server, provider, folder, reply):
    assert proposal_for(server, provider, folder, reply) == {"patch": None, "withheld": True}


def test_any_other_file_has_its_diff(server, provider, folder):
    proposal = proposal_for(server, provider, folder, write("src/open", "A=2\n"))
    assert proposal == {"patch": "@@ -1 +1 @@\n-A=1\n+A=2\n", "withheld": False}
