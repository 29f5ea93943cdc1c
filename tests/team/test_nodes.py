"""Two real processes on one PostgreSQL."""

import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.responses.test_background import again, until_delta
from tests.responses.test_resuming import text_in, unknown_usage
from tests.scripted import Call, Reply
from tests.support.helpers import WEATHER, contents, eventually
from tests.support.native import Run, Session, error_of, held_back, in_a_tool, is_alive, shell
from tests.support.postgres import PASSWORD, Cluster, query

pytestmark = pytest.mark.postgres

ONE_MORE_MIGRATION = """
import runpy
from respool.store.postgres import lease
scripts = [*lease.bundled_scripts(), "ALTER TABLE runs ADD COLUMN novelty TEXT"]
lease.bundled_scripts = lambda: scripts
runpy.run_module("respool", run_name="__main__")
"""
NEXT_RELEASE = (sys.executable, "-c", ONE_MORE_MIGRATION)


def on(server, thing):
    """The same session or run, asked of another node."""
    return Run(server, thing) if isinstance(thing, Run) else Session(server, {"id": thing.id})


def test_a_chain_alternates_between_nodes_and_stays_exact(nodes, provider):
    provider.respond = lambda request: Reply(f"answer {len(request.messages) // 2}")
    answer, said = None, []
    for turn in range(12):
        answer = nodes[turn % 2].ask(f"question {turn}", answer, stream=turn % 3 == 0)
        assert contents(provider.requests[-1]) == [*said, f"question {turn}"]
        said += [f"question {turn}", f"answer {turn}"]
    provider.script(Reply(calls=[Call("weather", {"city": "Oslo"})]), Reply("cold"))
    asking = nodes[0].ask("weather?", answer, tools=[WEATHER])
    assert nodes[1].ask(asking.outputs("-3"), asking, tools=[WEATHER]).text == "cold"
    assert nodes[0].usage().items() >= vars(provider.billed).items()
    assert eventually(lambda: nodes[1].get("/api/search", q="cold")["data"])


def test_two_nodes_race_on_one_head_and_lose_nothing(nodes, provider):
    session = Session.create(nodes[0])
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda n: on(nodes[n % 2], session).say(f"input {n}"), range(16)))
        root = nodes[0].ask("root")
        branches = list(pool.map(lambda n: nodes[n % 2].ask(f"branch {n}", root), range(8)))
    assert {run["status"] for run in runs} == {"completed"}
    entries = session.entries()
    assert [entry["kind"] for entry in entries] == ["user", "assistant"] * 16
    assert {entry["text"] for entry in entries[::2]} == {f"input {n}" for n in range(16)}
    for number, branch in enumerate(branches):
        nodes[1 - number % 2].ask("next", branch)
        assert contents(provider.requests[-1])[::2] == ["root", f"branch {number}", "next"]


def test_two_nodes_make_one_timed_reset_and_leave_a_workspace_to_its_own(nodes, folder):
    def used_until_due(workspace, key):
        session = Session.create(nodes[0], workspace, key=key, reset={"idle_minutes": 1e-6})
        session.say("hello")
        return session

    old = used_until_due(None, "chat")
    with ThreadPoolExecutor(8) as pool:
        fresh = set(pool.map(lambda n: Session.create(nodes[n % 2], key="chat").id, range(8)))
    assert fresh == {old.get()["reset_to_id"]}
    old = used_until_due(folder, "files")
    assert error_of(nodes[1].http.post("/api/sessions", json={"key": "files"})) == (409, "wrong_node")
    assert Session.create(nodes[0], key="files").id == old.get()["reset_to_id"]


def test_events_text_steering_and_stop_cross_nodes(nodes, provider):
    here, there = nodes
    session = Session.create(here)
    with on(there, session).watch() as watch:
        gate = threading.Event()
        provider.script(Reply("half and half", chunk=4, stall_after=1, gate=gate), Reply("steered"))
        run = session.start("first")
        assert watch.until("text.delta")[-1]["text"] == "half"
        assert on(there, session).start("also this", mode="steer")["id"] == run["id"]
        gate.set()
        assert on(there, run).wait()["status"] == "completed"
        assert contents(provider.requests[-1])[1:] == ["first", "half and half", "also this"]
        assert watch.until("run.finished")[-1]["run_id"] == run["id"]
    run, _ = held_back(provider, session)
    assert on(there, run).stop()["status"] == "stopped"
    provider.wait_for_disconnect(provider.requests[-1])


def test_a_workspace_lives_on_one_node(nodes, provider, folder):
    here, there = nodes
    session = Session.create(here, folder, approval="ask")
    provider.script(shell("echo approved > note"), Reply("done"))
    waiting = session.say("work")
    assert on(there, waiting).answer()["status"] == "completed"
    assert (folder / "note").read_text() == "approved\n"

    far, point = on(there, session), session.checkpoints()[0]["id"]
    refusals = [
        far.post("/runs", input="more"),
        far.post("/rewind", checkpoint_id=point),
        far.post("/checkpoints"),
        there.http.get(f"/api/checkpoints/{point}/diff"),
        there.http.get(f"{far.path}/processes"),
    ]
    for reply in refusals:
        assert error_of(reply) == (409, "wrong_node")
        assert far.get()["node"] in reply.json()["error"]["message"]
    assert far.entries() == session.entries()

    here.http.patch(session.path, json={"approval": "auto"})
    run, pid = in_a_tool(provider, session, folder)
    assert on(there, run).stop()["status"] == "stopped"
    assert not is_alive(pid)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
def test_the_run_of_a_lost_node_is_recovered_and_that_node_writes_no_more(nodes, provider, fate):
    lost, other = nodes
    session = on(other, started := Session.create(lost))
    run, gate = held_back(provider, started, Reply("too late"))
    lost.process.send_signal(fate)
    assert on(other, run).wait()["status"] == "interrupted"
    assert session.say("second")["status"] == "completed"
    before = session.entries()

    gate.set()
    lost.process.send_signal(signal.SIGCONT) if fate == signal.SIGSTOP else lost.restart()
    eventually(lambda: lost.post(input="are you back?").status_code == 200)
    assert on(lost, session).entries() == before
    assert "too late" not in str(before)
    assert on(lost, session).say("third")["status"] == "completed"


@pytest.mark.parametrize(
    "fate", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP], ids=["stopped", "killed", "paused"]
)
def test_a_background_response_goes_on_on_the_other_node(node, cluster, provider, fate):
    store, gate = cluster.new_store(), threading.Event()
    with node("a", store, RESPOOL_DRAIN_SECONDS="0") as lost, node("b", store) as other:
        provider.script(Reply("too late", chunk=3, stall_after=1, gate=gate), Reply("in time"))
        with lost.sdk.responses.create(input="go", background=True, stream=True) as stream:
            heard = until_delta(stream)
            lost.process.send_signal(fate)
            rest = again(other, heard[0]["response"]["id"], starting_after=len(heard) - 1)
            assert (rest[0]["code"], text_in(rest)) == ("step_restarted", "in time")
            if fate == signal.SIGSTOP:  # whoever stayed with it is not told of a failure
                lost.process.send_signal(signal.SIGCONT)
                assert list(stream)[-1].response.output_text == "in time"
        gate.set()
        other.ask("next", rest[-1]["response"])
        assert contents(provider.requests[-1]) == ["go", "in time", "next"]
        assert unknown_usage(other) == [True, False, False]


def test_a_cancel_holds_while_a_background_response_has_no_node(nodes, provider):
    lost, other = nodes
    provider.script(Reply("Once", stall_after=0))
    made = lost.ask("go", background=True)
    provider.wait_for_requests(1)
    lost.process.kill()
    assert other.sdk.responses.cancel(made["id"]).status == "cancelled"
    assert (len(provider.requests), unknown_usage(other)) == (1, [True])


def test_nodes_of_two_formats_never_share_a_database(node, cluster, provider):
    store = cluster.new_store()
    with node("old", store) as old:
        first, formats = old.ask("one"), old.rows("SELECT MAX(format) FROM migrations")
        new = node("new", store, program=NEXT_RELEASE)
        with pytest.raises(AssertionError, match="cannot be upgraded while nodes run on it"):
            new.start()
        assert old.rows("SELECT MAX(format) FROM migrations") == formats
        old.process.send_signal(signal.SIGSTOP)
        query(store, "UPDATE leases SET renewed_at = 0 RETURNING id")
        with new:
            old.process.send_signal(signal.SIGCONT)
            eventually(lambda: "Upgrade Respool" in old.log)
            assert (old.post(input="two").status_code, old.http.get("/ready").status_code) == (503, 503)
            new.ask("two", first)
            assert contents(provider.requests[-1]) == ["one", "ok", "two"]


def test_postgres_restarts_under_load(node, provider):
    def talk(server):
        while not done.is_set():
            last = {"previous_response_id": chain[server][-1]["id"]} if chain[server] else {}
            reply = server.post(input=f"turn {len(chain[server])}", **last)
            if reply.status_code == 200 and reply.json()["status"] == "completed":
                chain[server].append(reply.json())
            else:
                refusals.append(reply)
                time.sleep(0.05)

    def all_go_on():
        wanted = {server: len(turns) + 5 for server, turns in chain.items()}
        eventually(lambda: all(len(chain[server]) >= count for server, count in wanted.items()), 40)

    with Cluster() as cluster, node("a", cluster.url) as a, node("b", cluster.url) as b:
        chain, refusals, done = {a: [], b: []}, [], threading.Event()
        with ThreadPoolExecutor() as pool:
            talkers = [pool.submit(talk, server) for server in chain]
            try:
                all_go_on()
                cluster.crash()
                eventually(lambda: len(refusals) > 4)
                assert [a.http.get(path).status_code for path in ("/health", "/ready")] == [200, 503]
                cluster.start()
                all_go_on()
            finally:
                done.set()
        assert [talker.result() for talker in talkers] == [None, None]
        assert {(reply.status_code, "retry-after" in reply.headers) for reply in refusals} == {(503, True)}
        for server, turns in chain.items():
            (b if server is a else a).ask("last", turns[-1])
            assert contents(provider.requests[-1])[:-1:2] == [f"turn {n}" for n in range(len(turns))]
        eventually(lambda: not a.rows("SELECT 1 FROM runs WHERE finished_at IS NULL"))
        assert PASSWORD not in a.log + b.log + "".join(reply.text for reply in refusals)


def test_a_node_with_another_token_is_refused(node, cluster):
    store = cluster.new_store()
    with node("a", store), pytest.raises(AssertionError, match="has another token"):
        node("b", store, RESPOOL_TOKEN="another").start()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://respool:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://respool@127.0.0.1:{port}/postgres?password=hunter2",
        "postgresql://respool:hunter2%zz@127.0.0.1:{port}/postgres",
        "postgresql://respool:pass@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://respool:hunter2/more@127.0.0.1:{port}/postgres",
        "mysql://respool:hunter2@127.0.0.1:{port}/postgres",
    ],
)
def test_a_password_is_never_printed(cli, cluster, provider, url):
    flags = "--port", 0, "--upstream", provider.url, "--database", url.format(port=cluster.port)
    refused = cli("serve", *flags, status=1)
    assert "database" in refused.err
    assert "hunter2" not in refused.out + refused.err
