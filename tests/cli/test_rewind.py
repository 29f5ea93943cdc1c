"""What `respool rewind` and the chat say about git, about files that they cannot restore, and about secrets."""

import pytest

from tests.cli.terminal import CTRL_D
from tests.rewind.support import fill, git, repository, turn
from tests.support.native import Session
from tests.transcripts.support import chat, save

pytestmark = pytest.mark.usefixtures("project")

COMMIT = "echo new > new.txt; git add -A; git commit -qm 'Add new'"


def test_a_commit_stays_and_is_named_with_the_way_back(cli, provider, session, project):
    first = git(project, "rev-parse", "HEAD")
    turn(provider, session, COMMIT)
    second = git(project, "rev-parse", "HEAD")

    done = cli("rewind", "--yes")
    assert f"stays on main at {second[:7]}; at that point it was on main at {first[:7]}" in done.err
    assert f"keep      commit {second[:7]} Add new" in done.err
    assert "Git is still on main" in done.err
    assert git(project, "rev-parse", "HEAD") == second

    restored = cli(*done.suggested("To take git back too"), "--yes")
    assert f"Git is back on main at {first[:7]}" in restored.err
    assert (git(project, "rev-parse", "HEAD"), git(project, "status", "--short")) == (first, "")
    cli(*restored.suggested("To undo this"), "--yes")
    assert git(project, "rev-parse", "HEAD") == second


def test_a_switch_of_branch_is_a_conflict_until_git_is_restored(cli, provider, session, project):
    turn(provider, session, f"git checkout -qb release; {COMMIT}")
    refused = cli("rewind", "--yes", status=1).err
    assert all(text in refused for text in ("conflict  .git: Git is on", "release", "main", "--git restore"))
    assert "`git:" not in refused
    assert "`on_conflict`" not in refused

    assert cli("rewind", "--git", "restore", "--yes", "--json").json["git"]["repositories"][0]["restored"]
    assert git(project, "branch", "--show-current") == "main"
    cli("rewind", "--git", "restore", "--scope", "conversation", status=2)


def test_restoring_is_not_suggested_where_it_would_be_refused(cli, provider, session, project):
    turn(provider, session, f"{COMMIT}; git update-ref refs/remotes/origin/main HEAD")
    preview = cli("rewind", "--dry-run").err
    assert ("is on a remote" in preview, "--git restore" in preview) == (True, False)
    assert "git revert" in cli("rewind", "--git", "restore", "--yes", status=1).err


def test_stashes_are_named_and_text_from_git_cannot_command_the_terminal(cli, provider, session):
    title = "$(printf 'a\\033[2Jb')"
    commit = f'git checkout -qb "$(printf \'x\\302\\233y\')"; git commit -q --allow-empty -m "{title}"'
    turn(provider, session, f'{commit}; echo x >> app.py; git stash -q -m "{title}"')
    said = cli("rewind", "--yes", "--git", "restore").err
    assert "Still stashed: stash@{0}" in said
    assert "a␛[2Jb" in said
    assert "keep      branch x\ufffdy" in said
    assert not {"\x1b", "\x9b"} & set(said)

    turn(provider, session, f'git commit -q --allow-empty -m "{title}"')
    assert "a␛[2Jb" in cli("rewind", "--dry-run").err


def test_a_secret_is_listed_and_restored_but_never_shown(cli, provider, session, project):
    turn(provider, session, "printf 'KEY=%s\\n' $((6 * 7000)) > .env")
    for command in (["diff"], ["diff", "--stat"], ["rewind", "--yes"]):
        done = cli(*command)
        [line] = [each for each in (done.out + done.err).splitlines() if "not shown" in each]
        assert ".env" in line
        assert "42000" not in done.out + done.err
    assert (project / ".env").read_text() == "KEY=1\n"


def test_what_is_moved_back_and_what_cannot_be_restored(cli, provider, session, project):
    fill(project, {"app/node_modules/a.js": "a", "node_modules/b.js": "b"})
    (project.parent / "twin").hardlink_to(project / "app.py")
    turn(provider, session, "mv app src; echo six >> app.py; rm -r node_modules")
    preview = cli("rewind", "--dry-run").err
    assert "move back src/node_modules → app/node_modules" in preview
    assert "app.py (it has other hard links" in preview
    assert "node_modules (no snapshot holds it" in preview
    assert "Not fully taken back: app.py, node_modules" in cli("rewind", "-y", "--on-conflict", "skip").err


def test_a_change_beside_the_workspace_is_named(cli, server, provider, tmp_path):
    repository(tmp_path / "repo", {"a.txt": "a", "pkg/b.txt": "b"})
    session = Session.create(server, tmp_path / "repo/pkg", approval="auto")
    turn(provider, session, "echo changed > ../a.txt")
    assert "../a.txt (it is outside the session's folder)" in cli("rewind", session.id, "--dry-run").err


def test_an_import_has_no_files_to_rewind(cli, tmp_path):
    imported = cli("import", save(tmp_path / "old.jsonl", chat("old", 2)), "--json").json["sessions"][0]["id"]
    said = cli("rewind", imported, "--scope", "files", "--yes").err
    assert "No files were recorded" in said
    assert "To undo" not in said
    warnings = cli("rewind", imported, "--scope", "files", "--yes", "--json").json["warnings"]
    assert [each["code"] for each in warnings] == ["no_files_recorded"]
    both = cli("rewind", imported, "--yes").err
    assert ("No files were recorded" in both, "Rewound the conversation." in both) == (True, True)


def test_a_terminal_is_offered_to_restore_git(terminal, provider, session, project):
    turn(provider, session, f"git checkout -qb release; {COMMIT}")
    with terminal("rewind") as rewind:
        rewind.expect("Take git back too, to main")
        rewind.answer("y")
        rewind.expect("Rewind?")
        rewind.press("y\r")
        assert rewind.exit_status() == 0
    assert (git(project, "branch", "--show-current"), git(project, "status", "--short")) == ("main", "")


def test_the_chat_offers_it_too_and_redo_brings_the_commit_back(terminal, provider, session, project):
    turn(provider, session, COMMIT)
    with terminal("chat", "--continue") as talk:
        talk.say("/undo")
        talk.expect("keep      commit")
        talk.answer("y")
        talk.see("Take git back too")
        talk.answer("y")
        talk.expect("Git is back on main")
        assert git(project, "log", "--format=%s") == "First"
        talk.until(lambda: talk.message, "the message that was taken back")
        talk.say("/redo")
        talk.answer("y")
        talk.expect("Git is back on main")
        talk.say(CTRL_D, end="")
        assert talk.exit_status() == 0
    assert (git(project, "log", "-1", "--format=%s"), git(project, "status", "--short")) == ("Add new", "")


@pytest.mark.slow
def test_redo_reverses_a_rewind_from_before_the_chat(terminal, cli, provider, session, project):
    turn(provider, session, "echo theirs > app.py")
    cli("rewind", "--yes")
    with terminal("chat", "--continue") as talk:
        talk.say("/redo")
        talk.answer("y")
        talk.expect("1 file changed")
    assert (project / "app.py").read_text() == "theirs\n"


def test_what_changes_while_the_question_is_up_is_shown_and_asked_again(terminal, provider, session, project):
    turn(provider, session, "echo theirs > app.py")
    with terminal("rewind") as rewind:
        rewind.expect("Rewind?")
        fill(project, {"app.py": "mine\n"})
        session.say("from elsewhere")
        rewind.press("y\r")
        rewind.expect("nothing was rewound")
        rewind.expect("take back from elsewhere")
        rewind.expect("-mine")
        assert (project / "app.py").read_text() == "mine\n"
        rewind.answer("o")
        assert rewind.exit_status() == 0
    assert git(project, "status", "--short") == ""


def test_a_clean_up_asks_again_when_other_history_would_go(terminal, server):
    Session.create(server, title="Seen").say("hello")
    with terminal("gc", "--enforce", "--max-bytes", "1kB") as gc:
        gc.expect("Remove these for good?")
        Session.create(server, title="Unseen").say("hello")
        gc.press("y\r")
        gc.expect("Unseen")
        gc.expect("Remove these for good?")
        gc.press("n\r")
        assert gc.exit_status() == 1
    assert len(server.get("/api/sessions")["data"]) == 2
