"""The commands that only read: what they load, and that they say the same with a server and without."""

import json
import subprocess
import sys

import pytest

from respool.cli.target import ServerTarget
from respool.store.folder import DataFolder, FolderInUse
from tests.rewind.support import turn
from tests.support.helpers import eventually
from tests.support.native import Session, shell
from tests.support.server import clean_environment

COMMANDS = [
    ["sessions", "--json"],
    ["sessions", "--here", "--all", "-n", "1"],
    ["usage", "--by", "model,session", "--since", "2020-01-01", "--json"],
    ["usage", "--csv"],
    ["rewind", "--dry-run", "--json"],
    ["rewind", "--dry-run", "--scope", "conversation"],
]
REFUSED = [["usage", "--since", "soon", "--json"], ["rewind", "chk_999", "--dry-run", "--json"]]
SERVER = {"aiohttp", "fastapi", "httpx2", "uvicorn", "respool.agents", "respool.models", "respool.server"}
PROBE = """
import json, sys
from respool.cli import respool
for words in json.loads(sys.argv[1]):
    respool(words, standalone_mode=False)
print(json.dumps(list(sys.modules)))
"""


def loaded_by_commands(data, home):
    commands = json.dumps([[*words, "--data", str(data)] for words in COMMANDS])
    printed = subprocess.check_output([sys.executable, "-c", PROBE, commands], env=clean_environment(home))
    return set(json.loads(printed.splitlines()[-1]))


def test_they_say_the_same_however_they_are_answered(cli, provider, server, session, project):
    def outcomes(*flags):
        said = [cli(*words, *flags, env={"RESPOOL_TOKEN": token}) for words in COMMANDS]
        return said + [cli(*words, *flags, env={"RESPOOL_TOKEN": token}, status=1) for words in REFUSED]

    token = server.http.headers["authorization"].removeprefix("Bearer ")
    turn(provider, session, "echo six >> app.py")
    remote = outcomes("--url", server.url)
    assert "+six" not in remote[4].out and "-six" in remote[4].out
    assert outcomes() == remote
    server.stop()
    assert outcomes() == remote


@pytest.mark.sqlite_only
def test_they_load_no_server(provider, server, session, project, tmp_path):
    turn(provider, session, "echo six >> app.py")
    unneeded = SERVER | {"asyncio", "respool.config", "respool.history", "respool.sessions"}
    assert loaded_by_commands(server.data, tmp_path) & unneeded == set()
    server.stop()
    assert loaded_by_commands(server.data, tmp_path) & (SERVER | {"pydantic_settings"}) == set()


def test_one_that_reads_a_folder_is_its_only_writer(cli):
    with ServerTarget(cli.data, None, None).reading() as client:
        assert client.list_sessions().data == []
        with pytest.raises(FolderInUse):
            DataFolder(cli.data)
    DataFolder(cli.data).close()


@pytest.mark.sqlite_only
def test_what_a_crash_left_is_settled_before_it_is_read(cli, provider, process, project):
    provider.script(shell("touch begun; sleep 600"))
    Session.create(process, project, approval="auto").start("Wait.")
    eventually((project / "begun").exists)
    process.stop()
    assert [each["status"] for each in cli("sessions", "--json").json["data"]] == ["idle"]
