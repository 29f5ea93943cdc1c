import codecs
import subprocess

import pytest

from tests.scripted import Call, Reply
from tests.support.helpers import contents
from tests.support.native import Session, shell


def put(root, name, description="Does a thing.", *, raw=None, file="SKILL.md", body="Step one."):
    (root / name).mkdir(parents=True, exist_ok=True)
    text = f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"
    (root / name / file).write_bytes(text.encode() if raw is None else raw)
    return root / name


def load(*arguments):
    return Reply(
        calls=[Call("skill", dict(zip(("name", "path"), each.split(), strict=False))) for each in arguments]
    )


def listed(request):
    _, _, listing = contents(request)[0].partition("with the `skill` tool.\n")
    return dict(line[2:].split(": ", 1) for line in listing.split("\n") if line)


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    return home


def test_the_prompt_has_only_names_and_descriptions_and_stays_the_same(
    provider, serve, folder, home, tmp_path
):
    put(folder / ".agents/skills", "zeta", "From the project.", body="Secret steps.")
    put(folder / ".claude/skills", "alpha", "From another agent's folder.")
    (folder / ".claude/skills/zeta").symlink_to("../../.agents/skills/zeta")
    put(home / ".claude/skills", "mine", "From home.")
    (home / ".claude/skills/linked").symlink_to(put(home / "dotfiles", "linked", "From dotfiles."))
    put(home / ".agents/skills", "manual", "Not for a model.\ndisable-model-invocation: true")
    put(tmp_path / "team", "shared", "From the config.")
    session = Session.create(serve(skills={"folders": [str(tmp_path / "team")]}), folder)
    assert session.say("hi")["warnings"] == []
    assert list(listed(provider.requests[0])) == ["alpha", "linked", "mine", "shared", "zeta"]
    assert "Secret steps" not in str(provider.requests[0].body)

    put(folder / ".agents/skills", "zeta", "From the project.", body="Newer steps.")
    session.server.restart()
    provider.script(load("zeta"))
    assert session.say("again")["status"] == "completed"
    assert session.results()[0][1].startswith("Newer steps.")
    first, second, _ = provider.requests
    assert (second.messages[:2], second.body["tools"]) == (first.messages, first.body["tools"])

    put(folder / ".agents/skills", "new")
    session.say("once more")
    assert "new" in listed(provider.requests[-1])


def test_a_skill_reads_the_same_however_it_was_saved(provider, session, folder):
    text = "---\nname: NAME\ndescription: >\n  Tidy the\n  café.\n---\nOne.\n\n---\nTwo.\n"
    saved = {
        "clean": text.encode(),
        "windows": codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        "wide": text.encode("utf-16"),
        "blank": ("\n\n" + text.replace("---\n", "--- \n\n", 2) + "\n\n").encode(),
        "capitals": text.replace("name:", "Name:").replace("description", "Description").encode(),
        "unnamed": text.replace("name: NAME\n", "").encode(),
        "loose": text.replace("NAME\n", "NAME\nnote: Use when: asked\nargument-hint: [a] [b]\n").encode(),
        "2024": text.encode(),
        "twice": text.replace("NAME\n", "NAME\ndescription: An older one.\n").encode(),
        "spaces": text.replace(">\n", ">\n \n").encode(),
    }
    for name, raw in saved.items():
        raw = raw.replace(b"NAME", name.encode()).replace(
            "NAME".encode("utf-16-le"), name.encode("utf-16-le")
        )
        put(folder / ".agents/skills", name, raw=raw, file="skill.md" if name == "windows" else "SKILL.md")
    provider.script(load(*saved))
    assert session.say("hi")["warnings"] == []
    assert listed(provider.requests[0]) == dict.fromkeys(saved, "Tidy the café.")
    assert set(session.results()) == {("ok", "One.\n\n---\nTwo.\n\n[It has no other files.]")}


def test_each_skill_with_a_problem_is_named_and_the_others_work(provider, serve, folder, tmp_path):
    root = folder / ".agents/skills"
    put(root, "good", "The first.")
    put(root, "wordy", "word " * 300)
    (root / "escape").symlink_to(put(tmp_path / "elsewhere", "escape"))
    problems = {
        put(root, "bare", raw=b"# Only Markdown"): "front matter",
        put(root, "broken", '"unclosed'): "not valid YAML",
        put(root, "deep", "[" * 600): "not valid YAML",
        put(root, "no-letter", r'"\UFFFFFFFF"'): "not valid YAML",
        put(root, "silent", ""): "no `description`",
        put(root, "latin", raw=b"---\ndescription: caf\xe9\n---\n"): "not UTF-8",
        put(root, "huge", body="x" * 300_000): "256 KiB",
        put(root, "n" * 65): "64 characters",
        put(folder / ".claude/skills", "good", "The second."): f"as {root / 'good'} has",
        root / "wordy": "cut at 1,024",
        root / "escape": "outside the workspace",
        tmp_path / "missing": "No such file",
    }
    run = Session.create(serve(skills={"folders": [str(tmp_path / "missing")], "home": False}), folder).say(
        "hi"
    )
    messages = [each["message"] for each in run["warnings"]]
    assert len(messages) == len(problems)
    for path, cause in problems.items():
        assert any(each.startswith(str(path)) and cause in each for each in messages), path
    found = listed(provider.requests[0])
    assert (list(found), found["good"], len(found["wordy"])) == (["good", "wordy"], "The first.", 1024)


def test_the_list_has_a_bound(provider, session, folder):
    for number in range(90):
        put(folder / ".agents/skills", f"s{number:02}", "x" * 1000)
    for number in range(21):
        put(folder / ".agents/skills", f"broken{number:02}", "")
    *named, more, left_out = session.say("hi")["warnings"]
    assert (len(listed(provider.requests[0])), len(named)) == (65, 20)
    assert ("broken20" in more["message"], "s65" in left_out["message"]) == (True, True)


@pytest.mark.parametrize("sandbox", ["off", pytest.param("workspace", marks=pytest.mark.sandbox)])
def test_a_skills_files_load_from_outside_the_workspace_and_no_further(
    provider, serve, folder, home, sandbox
):
    skill = put(home / ".claude/skills", "report")
    (skill / "scripts").mkdir()
    (skill / "scripts/run.sh").write_text("echo it ran")
    secret = home / ".claude/secret"
    secret.write_text("the combination")
    (skill / "link").symlink_to(secret)
    session = Session.create(serve(skills={}), folder, approval="auto", sandbox=sandbox)
    provider.script(
        load("report", "report scripts", "report scripts/run.sh"),
        shell(f"sh {skill}/scripts/run.sh"),
        load("report ../../secret", f"report {secret}", "report link", "report absent", "unknown"),
        *([shell(f"cat {skill}/link", f"touch {skill}/new")] if sandbox != "off" else []),
    )
    session.say("go")
    results = session.results()
    assert results[:4] == [
        ("ok", f"Step one.\n\n[Its paths start at {skill}, which also holds: link, scripts/.]"),
        ("ok", "run.sh\n"),
        ("ok", "echo it ran"),
        ("ok", "it ran\n"),
    ]
    assert {outcome for outcome, _ in results[4:]} == {"error"}
    assert "the combination" not in str(results)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_key_gets_the_operators_own_skills_only_if_the_operator_says_so(
    provider, serve, folder, home, with_key, is_shared
):
    put(home / ".agents/skills", "private")
    put(folder / ".agents/skills", "project")
    server = serve(skills={"home_for_keys": True} if is_shared else {})
    session = Session.create(with_key(server, "dev", workspaces=[str(folder)], tools=["skill"]), folder)
    provider.script(load("private"))
    Session(server, session.get()).say("hi")  # who sends the message makes no difference
    assert list(listed(provider.requests[0])) == ["private"] * is_shared + ["project"]
    assert session.outcomes() == ["ok" if is_shared else "error"]
    Session.create(with_key(server, "bare", workspaces=[str(folder)]), folder).say("hi")
    assert "skill" not in str([provider.requests[-1].body["tools"], listed(provider.requests[-1])])
    assert listed(provider.requests[-1]) == {}


def test_many_skills_leave_room_in_a_small_window(provider, serve, folder):
    for number in range(40):
        put(folder / ".agents/skills", f"s{number:02}", "word " * 200)
    run = Session.create(serve(context_window=8000), folder).say("hi")
    assert (run["status"], len(listed(provider.requests[0]))) == ("completed", 3)
    [warning] = run["warnings"]
    assert "3,200 characters" in warning["message"]


@pytest.mark.parametrize("sandbox", ["off", pytest.param("workspace", marks=pytest.mark.sandbox)])
def test_the_repository_above_gives_skills_to_whoever_may_see_it(
    provider, server, folder, with_key, tmp_path, sandbox
):
    subprocess.run(["git", "init", "-q", folder], check=True)
    workspace, root = folder / "apps/web", folder / ".claude/skills"
    put(workspace / ".agents/skills", "own")
    put(folder / "apps/.agents/skills", "between")
    put(root, "top")
    (root / "elsewhere").symlink_to(put(tmp_path / "other", "elsewhere"))
    (root / "data").symlink_to(put(server.data, "data"))
    (root / "neighbour").symlink_to(put(folder / "apps/api", "neighbour"))

    shown = ["between", *["neighbour"] * (sandbox == "off"), "own", "top"]
    for name, granted, names in (("wide", folder, shown), ("narrow", workspace, ["own"])):
        holder = with_key(server, name, workspaces=[str(granted)], tools=["skill"])
        holder.http.post("/api/sessions", json={"workspace": str(folder / "apps/api")})  # a sandbox hides it
        session = Session.create(holder, workspace, sandbox=sandbox)
        provider.script(load("top"))
        session.say("hi")
        assert list(listed(provider.requests[-1])) == names
        assert session.outcomes() == ["ok" if "top" in names else "error"]


def test_a_rule_that_holds_back_read_holds_back_a_skills_files(provider, serve, folder):
    (put(folder / ".agents/skills", "notes") / "private").write_text("the combination")
    session = Session.create(serve(tools={"rules": [{"tool": "read", "action": "deny"}]}), folder)
    provider.script(load("notes", "notes private"))
    session.say("go")
    assert session.outcomes() == ["ok", "denied"]
