"""Each page's opening example works. `test_chat_and_messages` runs that of docs/chat-and-messages.md."""

import base64
import json
import os
import re
import tomllib
from contextlib import closing

import pytest

from respool.config import load_settings
from tests.agents.bench import PROGRAMS, environment_for
from tests.cli.terminal import Terminal
from tests.editors.editor import Editor
from tests.manual.pages import DOCS, ROOT, opening_example
from tests.manual.reader import Reader
from tests.recording.programs import Program
from tests.scripted import Failure, Reply
from tests.support.helpers import eventually
from tests.support.native import Session, shell
from tests.support.receiver import Receiver
from tests.support.server import clean_environment

NO_TASK = {"architecture", "bridges-api", "commands", "performance", "providers", "reliability", "settings"}
NOT_RUN_HERE = {
    "chat-apps": "needs a bot at Telegram; tests/chats has a stand-in",
    "client": "tests/client/test_examples.py runs all of the page's examples",
    "deployment": "needs root, to add a user and a service",
    "discord": "needs a bot at Discord; tests/chats has a stand-in",
    "slack": "needs an app at Slack; tests/chats has a stand-in",
    "web": "needs a browser; tests/first_run runs the same command, and opens its link",
}


def name_of_test(page):
    return f"test_{page.replace('-', '_')}"


def test_every_page_is_run_or_says_why_not():
    pages = {page.stem for page in DOCS.glob("*.md")}
    assert {page for page in pages if name_of_test(page) not in globals()} == NO_TASK | set(NOT_RUN_HERE)


@pytest.fixture
def reader(request, serve, provider, cli, folder, tmp_path, monkeypatch):
    (page,) = (page for page in DOCS.glob("*.md") if name_of_test(page.stem) == request.node.name)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return Reader(page, serve, provider, cli, folder)


def become(environment):
    """An agent's commands and its server get nothing of the developer's own."""
    own = {name: os.environ[name] for name in ("PYTHONPATH", "RESPOOL_CONFIG") if name in os.environ}
    os.environ.clear()
    os.environ.update(environment | own)


def last_request(reader):
    return json.dumps(reader.provider.requests[-1].body)


@pytest.mark.parametrize("page", ["chat-apps", "discord", "slack"])
def test_a_bridges_config_loads(page, tmp_path):
    (tmp_path / "bot.toml").write_text(opening_example(DOCS / f"{page}.md")[1])
    assert len(load_settings(tmp_path / "bot.toml").bridges) == 1


@pytest.mark.real_agents
def test_agents(reader, tmp_path):
    def chat(words):
        with Terminal([*words[1:], f"--data={reader.server.data}"], reader.folder, dict(os.environ)) as talk:
            talk.say("Hello")
            talk.expect("Through Codex.")

    # The doctor starts each agent that it finds, which takes seconds.
    (programs := tmp_path / "bin").mkdir()
    for name in ("codex", "node"):
        (programs / name).symlink_to(PROGRAMS / name)
    become(environment_for("codex", tmp_path / "home", reader.provider.url))
    os.environ["PATH"] = os.pathsep.join([str(programs), os.defpath])
    reader.provider.respond = lambda request: Reply("Through Codex.")
    reader.take_over("respool chat", chat)
    assert re.search(r"^ok +Codex", reader.run(), re.MULTILINE)
    assert [each["agent"] for each in reader.server.get("/api/sessions")["data"]] == ["codex"]


def test_api(reader):
    reader.provider.script(Reply("It is added."))
    assert "It is added." in reader.run()


def test_budgets(reader, tmp_path):
    (tmp_path / "home/code/app").mkdir(parents=True)
    reader.run()
    assert {each["name"] for each in reader.cli("budgets", "--json").json["data"]} == {
        "company",
        "customers",
        "app",
    }


def test_chat_and_messages(reader):
    reader.provider.script(Reply("Noted."), Reply("In Lisbon."))
    assert reader.run() == "In Lisbon.\n"
    assert len(reader.server.get("/api/sessions")["data"]) == 1


def test_cli(reader):
    reader.provider.script(Reply("A semicolon is missing."))
    printed = reader.run()
    assert "A semicolon is missing." in printed
    assert "take back Why does the build fail?" in printed


@pytest.mark.slow
def test_clients(reader):
    reader.run()
    assert len(reader.provider.requests) == 2


@pytest.mark.slow
def test_compaction(reader):
    session = reader.have_a_turn()
    for number in range(4):
        session.say(f"Step {number} of the plan. " * 400)
    reader.run()
    assert "the migration plan" in last_request(reader)
    assert len(session.entries("compaction")) == 1


def test_configuration(reader):
    os.environ["WORK_API_KEY"] = os.environ["OPENAI_API_KEY"] = "dummy"
    reader.swap("https://llm.example.com/v1", reader.provider.url)
    reader.serve_the_example(providers={"openai": {"url": reader.provider.url}})
    assert reader.server.ask("Hello").text == "ok"
    assert reader.provider.requests[-1].body["model"] == "qwen3-32b"


@pytest.mark.slow
def test_editors(reader, tmp_path):
    entry = json.loads(reader.example)["agent_servers"]["Respool"]
    assert (entry["command"], entry["args"][0]) == ("respool", "acp")
    reader.serve()
    environment = clean_environment(tmp_path) | {"RESPOOL_DATA": str(reader.server.data)}
    with closing(Editor(reader.folder)) as editor:
        editor.command(environment, *entry["args"][1:]).new()
        assert (editor.say("Hello"), editor.text()) == ("end_turn", "ok")


@pytest.mark.slow
def test_erasing(reader):
    reader.have_a_turn("I am Ana", user="ana")
    reader.have_a_turn("My password is hunter2")
    reader.swap("e42", reader.cli("search", "hunter2", "--json").json["data"][0]["entry_id"])
    reader.run()
    assert [reader.cli("search", word, "--json").json["data"] for word in ("password", "Ana")] == [[], []]


def test_files(reader):
    (reader.folder / "report.pdf").write_bytes(b"%PDF-1.7 a report")
    reader.run()
    assert base64.b64encode(b"%PDF-1.7 a report").decode() in last_request(reader)


@pytest.mark.slow
def test_import(reader, tmp_path):
    projects = tmp_path / "home/.claude/projects"
    projects.mkdir(parents=True)
    said = {"role": "user", "content": "An old question"}
    row = {"type": "user", "uuid": "u1", "parentUuid": None, "sessionId": "s1", "message": said}
    (projects / "s1.jsonl").write_text(json.dumps(row | {"timestamp": "2026-01-01T00:00:00Z"}) + "\n")
    reader.have_a_turn()
    reader.run()
    assert "An old question" in reader.cli("sessions").out
    assert "It is written." in (reader.folder / "a.md").read_text()


@pytest.mark.slow
def test_keys(reader):
    reader.swap("/srv/workspaces/app", str(reader.folder))
    assert len(set(re.findall(r"rsk_[\w-]{20,}", reader.run()))) == 3


def test_openai_api(reader):
    reader.provider.script(Reply("Noted."), Reply("In Lisbon."))
    assert reader.run() == "Noted.\nIn Lisbon.\n"
    assert "I live in Lisbon." in last_request(reader)


def test_outages(reader):
    os.environ["ANTHROPIC_API_KEY"] = os.environ["OPENAI_API_KEY"] = "dummy"
    scripted = {"url": reader.provider.url, "wire": "chat", "dialect": "generic"}
    providers = dict.fromkeys(("anthropic", "openai", "ollama"), scripted)
    reader.serve_the_example(providers=providers, model="anthropic/claude-sonnet-5")
    reader.provider.script(Failure(503), Reply("From the fallback."))
    assert reader.server.ask("Hello").text == "From the fallback."
    assert reader.provider.requests[-1].body["model"] == "gpt-5.5"


@pytest.mark.real_agents
def test_recording(reader, tmp_path):
    def work(words):
        agent.run("Write the app")
        runs = f"/api/sessions/{reader.server.get('/api/sessions')['data'][0]['id']}/runs"
        eventually(lambda: reader.server.get(runs)["data"][0]["status"] == "completed", 60)
        assert (reader.folder / "app.py").exists()

    agent = Program("claude", tmp_path / "home", reader.folder, reader.provider.url)
    become(agent.environment)
    steps = [Reply(calls=[agent.setup.shell("seq 50 > app.py")]), Reply("It is written.")]
    reader.provider.respond = lambda request: steps.pop(0) if request.body.get("tools") else Reply("A title")
    reader.take_over("claude", work)
    assert "[1] Write the app" in reader.run()
    assert not (reader.folder / "app.py").exists()


def test_retention(reader):
    reader.swap("max_checkpoints = 25", "max_checkpoints = 1")
    reader.serve_the_example()
    session = reader.have_a_turn()
    for prompt in ("Second", "Third"):
        session.say(prompt)
    before = len(session.checkpoints())
    reader.cli("gc", "--enforce", "--yes")
    assert len(session.checkpoints()) < before


def test_rewind(reader):
    reader.have_a_turn()
    reader.run()
    assert not (reader.folder / "notes.txt").exists()


@pytest.mark.slow
@pytest.mark.sandbox
def test_sandbox(reader):
    reader.provider.script(shell("echo Built > built.txt; cat built.txt"), Reply("They pass."))
    assert "built.txt" in reader.run().partition("take back")[2]
    assert not (reader.folder / "built.txt").exists()


@pytest.mark.sandbox
def test_schedules(reader):
    reader.serve(bridges={"telegram": {}})
    assert "Sum up the new commits." in reader.run()
    assert len(reader.server.get("/api/schedules")["data"]) == 3


def test_search(reader):
    session = reader.have_a_turn("Why is getUserName not found?")
    assert session.id in reader.run().splitlines()[-1]


def test_skills(reader):
    skill = reader.folder / ".agents/skills/release/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text(reader.example)
    reader.have_a_turn()
    assert "How to cut a release." in last_request(reader)


def test_snapshots(reader):
    reader.have_a_turn()
    assert "+Hello" in reader.run()


def test_tools(reader):
    reader.serve_the_example()
    session = Session.create(reader.server, reader.folder)
    reader.provider.script(shell("git status", "git push"), Reply("Done."))
    assert session.say("Publish it")["status"] == "completed"
    assert [outcome == "denied" for outcome in session.outcomes()] == [False, True]


@pytest.mark.slow
def test_tracing(reader, traced, collector):
    def install(words):
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        assert any("opentelemetry-sdk" in each for each in extras[words[-1].strip(".[]")])

    def serve(words):
        assert words[1:] == ["respool", "serve"]
        name, value = words[0].split("=")
        server = traced(**{"OTEL_EXPORTER_OTLP_ENDPOINT": ""} | {name: value})
        server.ask("Hello")
        server.finish()

    reader.swap("http://127.0.0.1:4318", collector.url)
    reader.take_over("pip install", install)
    reader.take_over("OTEL_", serve)
    reader.run(is_served=False)
    assert {"POST /v1/responses", "invoke_agent builtin"} <= {span.name for span in collector.spans}


def test_usage(reader):
    reader.have_a_turn()
    assert "scripted" in reader.run().splitlines()[-1]


def test_webhooks(reader):
    os.environ["APP_WEBHOOK_SECRET"] = f"whsec_{base64.b64encode(bytes(32)).decode()}"
    with Receiver() as receiver:
        reader.swap("https://app.example.com/hooks", receiver.url)
        reader.serve_the_example()
        reader.server.ask("Hello")
        assert json.loads(eventually(lambda: receiver.requests)[0][2])["type"] == "response.completed"


def test_why(reader):
    reader.have_a_turn("Write the app", "src/app.py", "pass\n" * 60)
    assert reader.run().count("Write the app") >= 3
