"""The real command: with the server that it starts, and with a client that is not ours."""

import json
import os
import signal
import subprocess
import sys

import pytest

from respool.store.folder import address_in
from tests.agents.setups import programs
from tests.scripted import Call, Reply
from tests.support.helpers import eventually
from tests.support.native import is_alive, pid_in, shell, write


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "acp", None)
    refused = cli("acp", status=1)
    assert (refused.out, "pip install '.[acp]'" in refused.err) == ("", True)


def test_a_turn_goes_on_after_its_server_is_killed(editors, environment, provider, folder, tmp_path):
    editor = editors().command(environment, "--approval", "auto").new()
    provider.script(shell("echo $$ > pid; sleep 300"), shell("touch after"), Reply("done"))
    editor.start("go")
    pid_in(folder / "pid")
    os.kill(address_in(tmp_path / "data").pid, signal.SIGKILL)
    editor.asked().choose("Go on from there")
    assert (editor.finish(), editor.text()) == ("end_turn", "done")
    assert [call.status for call in editor.calls()] == ["failed", "completed", "completed"]
    assert (folder / "after").exists()
    assert editor.close() == 0


@pytest.mark.real_clients
def test_acpx_edits_approves_undoes_and_loads_after_a_restart(environment, provider, folder, tmp_path):
    environment["PATH"] = f"{programs()}:{environment['PATH']}"
    file, launcher, requests = folder / "app.py", tmp_path / "agent.sh", tmp_path / "requests"
    file.write_text("one\n")
    launcher.write_text(f"echo $PPID > {tmp_path}/pid; tee -a {requests} | {sys.executable} -m respool acp")

    def acpx(*words, showing="session/update"):
        flags = ["--agent", f"sh {launcher}", "--format", "json", "--approve-all", "--ttl", "60"]
        done = subprocess.run(
            ["acpx", *flags, *words], env=environment, cwd=folder, capture_output=True, text=True, input=""
        )
        assert done.returncode == 0, done.stdout + done.stderr
        messages = map(json.loads, done.stdout.splitlines())
        return [message["params"] for message in messages if message.get("method") == showing]

    def leave():
        """End the process in which acpx keeps its agent between prompts."""
        pid = pid_in(tmp_path / "pid")
        os.kill(pid, signal.SIGTERM)
        eventually(lambda: not is_alive(pid))

    edit = Call("edit", {"path": "app.py", "old": "one", "new": "two"})
    provider.script(Reply(calls=[edit]), Reply("Edited."), write("app.py", "three\n"), Reply("Written."))
    acpx("sessions", "new")
    (asked,) = acpx("Make it two", showing="session/request_permission")
    diff = {"type": "diff", "path": str(file), "oldText": "one\n", "newText": "two\n"}
    assert (diff in asked["toolCall"]["content"], file.read_text()) == (True, "two\n")
    acpx("Make it three")
    assert file.read_text() == "three\n"
    acpx("/undo")
    assert file.read_text() == "two\n"

    leave()
    os.kill(address_in(tmp_path / "data").pid, signal.SIGKILL)
    # acpx loads a session only from an agent that does not offer to resume it.
    launcher.write_text(launcher.read_text() + """ | sed -u 's/"resume":{},//'""")
    provider.script(Reply("Still here."))
    assert "Still here." in json.dumps(acpx("Go on"))
    leave()
    methods = [json.loads(line).get("method") for line in requests.read_text().splitlines()]
    assert (methods.count("session/new"), "session/resume" in methods, "session/load" in methods) == (
        1,
        True,
        True,
    )
    heard = provider.requests[-1].text
    assert ("Make it two" in heard, "Make it three" in heard) == (True, False)
