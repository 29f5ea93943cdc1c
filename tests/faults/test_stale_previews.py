"""Random changes between a preview and its confirmation. What is done is what was listed, or nothing is."""

import os
import subprocess
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from tests.retention.support import change, noise, size_of
from tests.rewind.support import fill, git, prompts, repository, turn, work_tree
from tests.support.native import Session

SEEDS = range(int(os.environ.get("RESPOOL_TEST_SEEDS", "2")))
ROUNDS = 16
NAMES = ["a", "b", "c", "d"]


def files_in(folder):
    return {path: content for path, (_, content) in work_tree(folder).items() if path != ".git"}


def patched(files, listed, scratch):
    """The files as git makes them from the patches of a preview."""
    fill(scratch, files)
    for each in listed:
        subprocess.run(["git", "apply"], cwd=scratch, input=each["patch"].encode(), check=True)
    return files_in(scratch)


def random_command(random):
    name = random.choice(NAMES)
    return random.choice(
        [f"echo {random.random()} >> {name}", f"echo {random.random()} > {name}", f"rm -f {name}"]
    )


def meddle(random, provider, session, folder):
    """What another client or a person might do to a session and its folder. Often it is nothing that matters."""
    match random.choice(["nothing", "nothing", "elsewhere", "words", "turn", "hand", "hand", "rewind"]):
        case "elsewhere":
            fill(folder, {"notes": f"{random.random()}\n"})
        case "words":
            session.say(f"{random.random()}")
        case "turn":
            turn(provider, session, random_command(random))
        case "hand":
            subprocess.run(["sh", "-c", random_command(random)], cwd=folder, check=True)
        case "rewind":
            session.rewind(random.choice(session.checkpoints())["id"], on_conflict="skip")


def confirm(session, part, asked, shown):
    """The result, or None if the plan was refused for a new one that differs."""
    reply = session.post(part, **asked, plan=shown["plan"])
    if reply.status_code == 200:
        return reply.json()
    assert (reply.status_code, reply.json()["error"]["code"]) == (409, "plan_changed")
    assert shown["plan"] != reply.json()["plan"] == session.do(part, **asked, dry_run=True)["plan"]
    return None


@pytest.fixture
def scratch(tmp_path_factory):
    def make():
        git(folder := tmp_path_factory.mktemp("scratch"), "init", "-q")
        return folder

    return make


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rewind(seed, server, provider, folder, scratch):
    random, outcomes = Random(seed), Counter()
    repository(folder, dict.fromkeys(NAMES, "first\n"))
    session = Session.create(server, folder, approval="auto")
    for _ in range(ROUNDS):
        turn(provider, session, random_command(random))
        meddle(random, provider, session, folder)
        asked = {
            "checkpoint_id": random.choice(session.checkpoints())["id"],
            "scope": random.choice(["both", "both", "files", "conversation"]),
            "on_conflict": random.choice(["skip", "overwrite"]),
        }
        shown = session.do("/rewind", **asked, dry_run=True)
        meddle(random, provider, session, folder)
        files, said = files_in(folder), session.entries("user")
        done = confirm(session, "/rewind", asked, shown)
        outcomes[bool(done)] += 1
        assert files_in(folder) == (patched(files, shown["files"], scratch()) if done else files)
        kept = session.entries("user")
        gone = [each["text"] for each in said if each not in kept]
        assert gone == (shown["discarded_prompts"] if done else [])
    assert outcomes[True] and outcomes[False]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_merge(seed, server, provider, folder, scratch):
    random, outcomes = Random(seed), Counter()
    repository(folder, dict.fromkeys(NAMES, "first\n"))
    parent = Session.create(server, folder, approval="auto")
    fork = Session(server, parent.do("/fork", worktree=True))
    sides = [(parent, folder), (fork, Path(fork.get()["workspace"]))]
    for _ in range(ROUNDS):
        turn(provider, fork, random_command(random))
        meddle(random, provider, *sides[0])
        asked = {"on_conflict": random.choice(["skip", "overwrite"])}
        shown = fork.do("/merge", **asked, dry_run=True)
        meddle(random, provider, *random.choice(sides))
        files, said = files_in(folder), prompts(parent)
        done = confirm(fork, "/merge", asked, shown)
        outcomes[bool(done)] += 1
        assert files_in(folder) == (patched(files, shown["files"], scratch()) if done else files)
        assert done or prompts(parent) == said
    assert outcomes[True] and outcomes[False]


@pytest.mark.sqlite_only
@pytest.mark.parametrize("seed", SEEDS)
def test_a_clean_up(seed, server):
    random, outcomes = Random(seed), Counter()

    def living():
        return {each["id"] for each in server.get("/api/sessions", archived="any", limit=100)["data"]}

    def add():
        Session.create(server).say(noise(random.randrange(5_000, 40_000), random.random()))

    for _ in range(ROUNDS):
        while len(living()) < 6:
            add()
        server.do("/api/gc")
        budget = size_of(server) + random.randrange(-60_000, 20_000)
        asked = {"max_bytes": budget, "enforce": True, "down_to": random.choice(["budget", "high_water"])}
        shown = server.do("/api/gc", **asked, dry_run=True)
        listed = {each["session_id"] for each in shown["removed"] if each["reason"] == "max_disk_bytes"}
        known = server.get("/api/sessions", archived="any")["data"]
        one = Session(server, random.choice([each for each in known if not each["archived"]] or known))
        action = random.choice(["nothing", "add", "use", "pin", "archive"])
        if action == "add":
            add()
        elif action != "nothing":
            change(one, pinned=action == "pin", archived=action == "archive")
        if action == "use":
            one.say("more")
        before = living()
        reply = server.http.post("/api/gc", json=asked | {"plan": shown["plan"]})
        gone = before - living()
        outcomes[reply.status_code] += 1
        if reply.status_code == 200:
            reported = {each["session_id"] for each in reply.json()["removed"] if each["kind"] == "session"}
            assert gone == reported <= listed
            assert gone == listed or reply.json()["budget_met"]
            assert action not in ("use", "pin") or one.id not in gone
        else:
            assert (reply.json()["error"]["code"], gone) == ("plan_changed", set())
    assert outcomes[200] and outcomes[409]
