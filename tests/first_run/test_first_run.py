"""A new user installs the wheel and follows the README, with every setting at its default.

To cover another first step, write a function that takes the `User`, and add it to `STEPS`. Take its commands from
`readme`. The steps make up one test so that, however many workers there are, one installs and one takes the port.
"""

import json
import re
import shlex
import socket
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.agents.bench import PROGRAMS
from tests.first_run import readme
from tests.first_run.user import User
from tests.recording.programs import Program
from tests.scripted import Provider, Reply
from tests.support.helpers import eventually
from tests.support.native import shell, write

PORT = 8484
CONSTRAINTS = shlex.quote(str(readme.ROOT / "constraints.txt"))
COMMIT = "git -c user.name=Test -c user.email=test@example.com commit"
ANSWER_MS = 180_000  # a real model, on cores that other tests share

pytestmark = [pytest.mark.installs, pytest.mark.browser, pytest.mark.real_model, pytest.mark.timeout(1200)]


def have_a_git_project(user):
    (user.project / "notes.txt").write_text("Helo\n")
    user.run(f"git init && git add . && {COMMIT} -m Start")


def install_the_wheel(user):
    user.put_on_path(user.new_venv("respool-venv"))
    install = readme.swap(readme.command('pip install ".'), '".', f'"{user.wheel}')
    user.run(f"{install} -c {CONSTRAINTS}")


def start_the_server(user):
    user.serve(readme.command("respool serve"))
    assert user.server.url == f"http://127.0.0.1:{PORT}"
    assert "No provider is configured" in user.server.log
    assert user.server.printed(r"Data +(.+)").startswith(f"{user.home}/")


def ask_with_curl(user):
    response = json.loads(with_the_token(user, readme.command("curl")))
    assert response.get("status") == "completed", response
    assert "Paris" in response["output"][-1]["content"][0]["text"]


def ask_with_the_sdks(user):
    # In an environment of their own, where they cannot supply a dependency that the wheel forgot.
    activate = f". {shlex.quote(str(user.new_venv('sdk-venv') / 'activate'))}"
    printed = {}
    for sdk, example in zip(("openai", "anthropic"), readme.blocks("python"), strict=True):
        user.run(f"{activate} && {readme.command(f'pip install {sdk}')} -c {CONSTRAINTS}")
        printed[sdk] = with_the_token(user, f"{activate} && python -c {shlex.quote(example)}")
    # Anthropic's SDK has no temperature, so its answer varies.
    assert ("Lisbon" in printed["openai"], bool(printed["anthropic"].strip())) == (True, True)
    assert user.run("respool sessions").count("Porto") == 1


def open_the_link_chat_and_rewind(user):
    with user.new_tab() as tab:
        tab.page.goto(user.server.printed(r"Page +(\S+)"))
        expect(tab.box, "the printed link should sign in").to_be_visible()
        expect(tab.page.get_by_label("Workspace")).to_have_value(str(user.project))
        # The demo model answers a greeting, but takes most questions as a reason to call tools. It does the same
        # every time only if the prompt is the same, and a workspace would put a temporary path into that.
        tab.page.get_by_label("Workspace").clear()
        tab.say("Hello!")
        expect(tab.button("Fork from here"), "the turn should end").to_be_visible(timeout=ANSWER_MS)
        expect(tab.prompts).to_have_text(["Hello!"])
        expect(tab.answers).to_have_text([re.compile(r"\w")])

        tab.button("Rewind").click()
        tab.confirm("Rewind")
        expect(tab.thread).to_contain_text("Nothing has been said yet")
        expect(tab.answers).to_have_count(0)


def paste_the_token_into_the_form(user):
    with user.new_tab() as tab:
        tab.page.goto(user.server.url)
        tab.page.get_by_label("Token").fill(with_the_token(user, "printenv RESPOOL_TOKEN").strip())
        tab.button("Sign in").click()
        expect(tab.box, "the token should sign in").to_be_visible()
        expect(tab.rows.filter(has_text="Lisbon")).to_have_count(1)


def let_a_colleague_in_and_out(user):
    secret = re.search(r"rsk_\S+", user.run("respool keys create ana --expires 30d"))[0]
    with user.new_tab() as tab:
        tab.page.goto(user.server.url)
        tab.page.get_by_label("Token or key").fill(secret)
        tab.button("Sign in").click()
        expect(tab.box, "a key should sign in").to_be_visible()
        expect(tab.page.get_by_role("navigation")).to_contain_text("No sessions yet")

        user.run("respool keys revoke ana", typing="y\n")
        tab.page.reload()
        expect(tab.button("Sign in"), "revoking should end the cookie").to_be_visible()


def check_the_model(user):
    """Through the running server, and then with none. The demo model cannot see."""
    for is_served in (True, False):
        if not is_served:
            user.stop_serving()
        printed = user.run("respool doctor --model local/default")
        checks = re.findall(r"^(ok|bad) +(\w+)$", printed, re.MULTILINE)
        assert checks == [("ok", "text"), ("ok", "tools"), ("bad", "images"), ("ok", "cache")], printed


def change_a_file_and_rewind(user):
    notes = user.project / "notes.txt"
    with scripted_model(user) as provider:
        provider.script(write("notes.txt", "Hello\n"), Reply("It is fixed."))
        assert "It is fixed." in user.run(readme.command("respool run"))
        assert notes.read_text() == "Hello\n"

        user.run(readme.command("respool rewind"), typing="y\n")
        assert notes.read_text() == "Helo\n"
        assert user.run("git status --porcelain") == ""


def confirm_a_preview_that_has_gone_stale(user):
    notes = user.project / "notes.txt"
    with scripted_model(user) as provider, user.new_tab() as tab:
        provider.script(write("notes.txt", "Hello\n"), Reply("It is fixed."))
        tab.page.goto(user.server.printed(r"Page +(\S+)"))
        tab.say("Fix the typo")
        tab.button("Allow").click()
        expect(tab.button("Fork from here"), "the turn should end").to_be_visible()
        tab.button("Rewind").click()
        expect(tab.dialog).to_contain_text("1 file will change")

        notes.write_text("Hello\nMine\n")
        tab.button("Rewind", tab.dialog).click()
        expect(tab.dialog).to_contain_text("nothing was rewound")
        assert notes.read_text() == "Hello\nMine\n"
        tab.dialog.get_by_label("Rewind them too").check()
        expect(tab.dialog.locator("del")).to_have_text(["Hello", "Mine"])
        tab.confirm("Rewind")
    assert notes.read_text() == "Helo\n"


def take_back_a_commit_and_an_ignored_file(user):
    user.run("echo .env > .git/info/exclude; echo X=1 > .env")
    with scripted_model(user) as provider:
        provider.script(shell(f"echo X=2 | tee .env notes.txt; {COMMIT} -am Mistake"), Reply("Done."))
        user.run(readme.command("respool run"))
        assert user.run("git log --format=%s") == "Mistake\nStart\n"
        user.run("respool rewind --git restore", typing="y\n")
    assert user.run("git log --format=%s; git status --porcelain; cat .env") == "Start\nX=1\n"


def let_an_agent_work_in_a_sandbox(user):
    assert "ok  Sandbox" in user.run("respool doctor")
    escape = "cat ~/.local/share/respool/token > token; touch ~/outside"
    with scripted_model(user) as provider:
        provider.script(shell(escape, f"echo Built > notes.txt; {COMMIT} -am Built"), Reply("Done."))
        assert "ran into the sandbox" in user.run(f"{readme.command('respool run --yes --sandbox')} 2>&1")
        assert user.run("git log --format=%s; cat token") == "Built\nStart\n"
        assert not (user.home / "outside").exists()
        user.run("respool rewind --git restore", typing="y\n")
    assert user.run("git log --format=%s; git status --porcelain") == "Start\n"


def work_in_a_worktree_and_merge(user):
    with scripted_model(user) as provider:
        fork = re.search(r"ses_\w+", user.run(readme.command("respool fork --worktree")))[0]
        provider.script(shell("cat .env > new.txt; echo more >> new.txt"), Reply("Done."))
        user.run(f"respool run --yes -s {fork} 'Add a file'")
        assert user.run("git status --porcelain") == ""
        user.run(f"respool merge {fork}", typing="y\n")
        user.run(f"respool sessions delete {fork}", typing="y\n")
    assert user.run("cat new.txt; git branch --list 'respool/*'") == "X=1\nmore\n"


def erase_a_pasted_secret(user):
    with scripted_model(user) as provider:
        provider.script(Reply("So it is hunter22."))
        user.run("respool run 'My password is hunter22'")
        entry = json.loads(user.run("respool search hunter22 --json"))["data"][0]["entry_id"]
        assert "Erased" in user.run(f"respool erase {entry} --text hunter22", typing="y\n")
        assert "My password is [erased]" in user.run("respool sessions")
    assert user.run("grep -rl hunter22 ~/.local ~/Library || true") == ""


def record_an_agent_in_its_own_terminal(user):
    user.stop_serving()
    with Provider() as provider:
        agent = Program("pi", user.home, user.project, provider.url)
        user.put_on_path(PROGRAMS)
        user.run(readme.command("respool enable"), typing="y\n")
        provider.script(Reply(calls=[agent.setup.shell("echo Recorded > notes.txt")]), Reply("It is done."))
        try:
            with agent.terminal() as terminal:
                terminal.ask("Change the notes", "It is done.")
                eventually(lambda: "Change the notes" in user.run(readme.command("respool why")))
                user.run(readme.command("respool rewind"), typing="y\n")
                assert (user.project / "notes.txt").read_text() == "Helo\n"
        finally:
            user.serve(
                f"respool serve --upstream {provider.url}"
            )  # it takes the place of the one that a hook started


# In order: each step finds the server, the history and the files as the last one left them.
STEPS = [
    have_a_git_project,
    install_the_wheel,
    start_the_server,
    ask_with_curl,
    ask_with_the_sdks,
    open_the_link_chat_and_rewind,
    paste_the_token_into_the_form,
    let_a_colleague_in_and_out,
    check_the_model,
    change_a_file_and_rewind,
    confirm_a_preview_that_has_gone_stale,
    take_back_a_commit_and_an_ignored_file,
    let_an_agent_work_in_a_sandbox,
    work_in_a_worktree_and_merge,
    erase_a_pasted_secret,
    record_an_agent_in_its_own_terminal,
]


def test_a_new_user_follows_the_readme(tmp_path, wheel):
    try:
        socket.create_server(("127.0.0.1", PORT)).close()
    except OSError as error:
        pytest.fail(f"This test needs the default port, {PORT}. Stop what is using it. ({error.strerror})")
    with User(tmp_path, wheel) as user:
        for step in STEPS:
            step(user)


@contextmanager
def scripted_model(user):
    """Serves a scripted model, since the embedded one cannot be relied on to call a tool."""
    serve = readme.swap(readme.command("scripts/serve --upstream"), "scripts/serve", "respool serve")
    with Provider() as provider:
        user.serve(readme.swap(serve, "http://127.0.0.1:8080/v1", provider.url))
        yield provider


def with_the_token(user, command):
    """Runs a command in another terminal, after the `export` line that the server printed."""
    export = user.server.printed(r"(export RESPOOL_TOKEN=.+)")
    return user.run(f"{export}\n{command}")
