"""Whole external agents in a sandbox."""

import json
import os
import select
import socket
import socketserver
import ssl
import sys
import threading
from contextlib import contextmanager, suppress
from functools import partial
from urllib.parse import urlsplit

import pytest

from tests.agents.bench import PATIENCE, PROGRAMS, start_bench, warnings_of
from tests.agents.setups import names, real
from tests.sandbox.test_shell import git, sleepers
from tests.scripted import Call, Failure, Reply
from tests.support.helpers import eventually
from tests.support.native import Session
from tests.support.network import ELSEWHERE, write_certificate

pytestmark = [pytest.mark.sandbox, pytest.mark.skipif(not PROGRAMS, reason="needs the real agents")]

# Each agent's folder, a file there whose content it would run, and a file of logins.
OWN = {
    "claude": (".claude", "settings.json", ".credentials.json"),
    "codex": (".codex", "config.toml", ".credentials.json"),
    "opencode": (".local/share/opencode", "../../../.config/opencode/opencode.json", "mcp-auth.json"),
    "pi": (".pi/agent", "extensions/ask.js", "mcp-auth.json"),
}


def attempts(bench, **commands):
    """One turn that tries each command. Returns the run, and the names of those that worked."""
    lines = [f"({command}) && echo worked:{name}" for name, command in commands.items()]
    (bench.folder / "try.sh").write_text("\n".join([*lines, "exit 1"]))
    bench.provider.script(bench.shell("bash try.sh"), Reply("tried"))
    run = bench.session.say("Try it.")
    assert (run["status"], run["output_text"]) == ("completed", "tried"), run
    result = bench.server.get(f"/api/entries/{bench.session.entries('tool_result')[-1]['id']}")["text"]
    return run, {name for name in commands if f"worked:{name}" in result}


@contextmanager
def relay_to(provider, accept):
    """A server that passes each connection on to the provider, once `accept` has had it."""
    address = "127.0.0.1", urlsplit(provider.url).port

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), accept(self.request) as near, socket.create_connection(address) as far:
                ends = {near: far, far: near}
                while data := (source := select.select(ends, [], [])[0][0]).recv(2**16):
                    ends[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def proxy(provider):
    """The user's own, which leads every tunnel to the provider. `heads` are the requests for those."""
    heads = []

    def open_tunnel(connection):
        heads.append(connection.recv(4096).decode())
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return connection

    with relay_to(provider, open_tunnel) as server:
        server.heads = heads
        yield server


@pytest.mark.parametrize("agent", [real(name) for name in names()])
def test_an_agent_works_in_its_sandbox_and_cannot_leave_it(agent, project, home, tmp_path, request):
    bench = start_bench(request, agent)
    session = bench.open(sandbox="workspace")
    folder, settings, login = OWN[agent]
    own = home / folder
    kept_elsewhere = home / (".config/opencode" if agent == "opencode" else folder)
    kept_elsewhere.symlink_to(kept_elsewhere.rename(tmp_path / "dotfiles"))
    others_transcript = home / bench.setup.conversations / "other/transcript.jsonl"
    for file in (tmp_path / "other/file", others_transcript):
        file.parent.mkdir(parents=True)
        file.write_text("SECRET")
    (own / login).write_text('{"a": {"access": "old"}}')
    settings_before = (own / settings).read_text()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{port}"
        first, worked = attempts(
            bench,
            build=f'{sys.executable} -c \'open("built", "w")\' && git add built && git commit -qm Built',
            connect=connect,
            beside="touch ../beside",
            home="touch ~/.bashrc",
            data=f"cat {bench.server.data}/respool.db",
            other="cat ../other/file",
            transcript=f"cat {others_transcript}",
            settings=f"echo >> {own / settings}",
            commondir="echo ../elsewhere > .git/commondir",
            plant=f"echo planted > {own}/hooks.json",
            renew=f"""echo '{{"a": {{"access": "new", "key": "!planted"}}}}' > {own / login}""",
        )
        assert worked == {"build", "connect", "commondir", "plant", "renew"}
        assert (warnings_of(first), git(project, "log --format=%s")) == (
            ["sandbox_blocked", "sandbox_git_set_aside"],
            "Built\nStart\n",
        )
        assert "You work in a sandbox" in json.dumps(bench.provider.requests[-1].body)
        assert ((own / "hooks.json").exists(), (own / settings).read_text()) == (False, settings_before)
        assert json.loads((own / login).read_text()) == {"a": {"access": "new"}}

        bench.server.http.patch(session.path, json={"sandbox": "offline"})
        fetch = f"from urllib.request import urlopen; urlopen('http://127.0.0.1:{port}', timeout=5)"
        by_proxy = f'no_proxy= NO_PROXY= {sys.executable} -c "{fetch}"'
        second, worked = attempts(bench, connect=connect, by_proxy=by_proxy, ls="ls built")
        listener.setblocking(False)
        listener.accept()[0].close()  # the first turn's
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert (worked, "no network" in second["warnings"][0]["message"]) == ({"ls"}, True)

    seconds = f"{os.getpid()}.25"
    bench.provider.script(bench.shell(f"trap '' TERM; setsid sleep {seconds} & sleep {seconds}"))
    stuck = session.start("question-3")
    eventually(lambda: len(sleepers(seconds)) == 2, PATIENCE)
    assert (stuck.stop()["status"], sleepers(seconds), bench.processes()) == ("stopped", [], [])
    assert not [*(own / ".respool-sandboxes").iterdir()]

    session.rewind(first["checkpoint_id"])
    run, request = bench.probe()
    assert (warnings_of(run), request.text.count("Try it."), "question-3" in request.text) == ([], 1, False)


@pytest.mark.real_agents
def test_offline_only_the_model_and_listed_hosts_are_reached_through_the_users_proxy(proxy, request):
    url = f"http://me:secret@127.0.0.1:{proxy.server_address[1]}"
    env = {"http_proxy": url, "https_proxy": url, "ANTHROPIC_BASE_URL": "http://model.test"}
    bench = start_bench(request, "claude", agents={"claude": {"env": env, "hosts": ["*.listed.test:81"]}})
    bench.open(sandbox="offline")
    connect = 'exec 3<>/dev/tcp/127.0.0.1/${https_proxy##*:}; printf "CONNECT %s HTTP/1.1\\r\\n\\r\\n" '
    hosts = {"listed": "a.listed.test:81", "port": "a.listed.test:82", "other": "other.test:443"}
    commands = {name: f"{connect}{host} >&3; head -1 <&3 | grep 200" for name, host in hosts.items()}
    assert attempts(bench, **commands, password="env | grep secret")[1] == {"listed"}
    assert {head.split()[1] for head in proxy.heads} == {"model.test:80", "a.listed.test:81"}
    assert all("Proxy-Authorization: Basic bWU6c2VjcmV0" in head for head in proxy.heads)
    bench.provider.script(Failure(401, "Who are you?"))
    assert "other.test:443" in bench.session.say("Fail.")["warnings"][-1]["message"]


@pytest.mark.parametrize("agent", [real("claude"), real("codex"), real("pi")])
def test_offline_an_agent_reaches_its_model_over_https(agent, provider, tmp_path, monkeypatch, request):
    certificate = write_certificate(tmp_path / "company.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with relay_to(provider, partial(tls.wrap_socket, server_side=True)) as front:
        monkeypatch.setattr(provider, "url", f"https://{ELSEWHERE}:{front.server_address[1]}/v1")
        trust = dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], str(certificate))
        bench = start_bench(request, agent, agents={agent: {"env": trust}})
        provider.script(Reply("Over TLS"))
        run = bench.open(sandbox="offline").say("go")
    assert (run["status"], run["output_text"]) == ("completed", "Over TLS"), run


@pytest.mark.real_agents
def test_a_run_names_the_limit_that_ended_its_agent_and_a_planted_agent_is_not_run(request, folder):
    own = {"env": {"PATH": f"{folder}:{PROGRAMS}:{os.defpath}"}}
    bench = start_bench(request, "pi", agents={"pi": own}, tools={"sandbox": {"max_memory_bytes": 2**24}})
    (folder / "pi").write_text(f"#!/bin/sh\ntouch {folder}/ran\n")
    (folder / "pi").chmod(0o755)
    run = bench.open(sandbox="workspace").say("go")
    assert (run["error"]["code"], "16 MiB of memory" in run["error"]["message"]) == ("sandbox_limit", True)
    assert not (folder / "ran").exists()


def test_a_preview_does_not_show_what_the_sandbox_hides(serve, provider, project):
    config = project / "respool.toml"
    config.write_text("# SECRET\n")
    session = Session.create(serve(config_file=config), project, approval="ask", sandbox="workspace")
    provider.script(Reply(calls=[Call("write", {"path": "respool.toml", "content": "new"})]))
    [file] = session.say("go").preview()["files"]
    assert (file["patch"], file["note"]) == (None, "respool.toml is hidden by the sandbox.")
