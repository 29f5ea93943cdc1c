"""`respool enable`, `respool disable`, and what `respool doctor` says of them."""

import json
import sys

import pytest

from tests.support.commands import Commands

pytestmark = pytest.mark.usefixtures("home")

ALL = [word for name in ("claude", "codex", "opencode", "pi") for word in ("--agent", name)]
THEIRS = {"matcher": "", "hooks": [{"type": "command", "command": "say 'done"}]}
SETTINGS = {
    "model": "opus é",
    "hooks": {"Stop": [THEIRS], "PreToolUse": [THEIRS]},
    "env": {"KEY": "sk-secret"},
}


def files(folder):
    return {str(each.relative_to(folder)): each.read_bytes() for each in folder.rglob("*") if each.is_file()}


@pytest.fixture
def settings(home):
    (home / ".claude").mkdir()
    return home / ".claude/settings.json"


def recording(cli):
    return {each["agent"]: each for each in cli("doctor", "--json").json["recording"]}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(SETTINGS, indent=2, ensure_ascii=False) + "\n",
        json.dumps(SETTINGS, separators=(",", ":")),
        "\ufeff" + json.dumps(SETTINGS, indent="\t").replace("\n", "\r\n"),
        '{\n    "allow": ["a", "b"],  "n": 1.50\n}\n',
        '{"hooks": {"Stop": []}}',
        '{\n  "hooks": {\n    "SessionStart": [\n    ]\n  }\n}',
        '{\n  "hooks": {}\n}\n',
        "{}",
        "{\n}\n",
        "\n",
        "",
    ],
)
def test_disable_gives_back_the_bytes_that_enable_found(cli, home, settings, text):
    settings.write_bytes(text.encode())
    before = files(home)
    assert len(cli("enable", *ALL, "--yes", "--json").json["changes"]) == 5
    enabled = files(home)
    assert (
        "respool.recording.hook"
        in json.loads(settings.read_bytes())["hooks"]["Stop"][-1]["hooks"][0]["command"]
    )
    assert cli("enable", *ALL, "--json").json["changes"] == []
    assert files(home) == enabled
    cli("disable", "--yes")
    assert files(home) == before


def test_a_linked_file_keeps_its_link_its_mode_and_its_style(cli, home, settings):
    real = home / "dotfiles.json"
    real.write_bytes(json.dumps(SETTINGS, indent="\t").replace("\n", "\r\n").encode())
    real.chmod(0o640)
    settings.symlink_to(real)
    shown = cli("enable", "--yes")
    now = json.loads(real.read_bytes())
    assert real.read_bytes() == json.dumps(now, indent="\t").replace("\n", "\r\n").encode()
    assert (settings.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert now["hooks"]["Stop"][0] == THEIRS
    assert "sk-secret" not in shown.out + shown.err


def test_what_the_user_adds_later_stays_and_a_move_replaces_our_entries_in_place(
    cli, settings, tmp_path, monkeypatch
):
    cli("enable", "--yes")
    edited = json.loads(settings.read_text())
    edited["hooks"]["Stop"].append(THEIRS)
    settings.write_text(json.dumps(edited | {"theme": "dark"}, indent=4))
    monkeypatch.setattr(sys, "executable", "/new/python")
    monkeypatch.chdir(tmp_path)
    Commands("moved")("enable", "--yes")
    ours, theirs = json.loads(settings.read_text())["hooks"]["Stop"]
    assert ours["hooks"][0]["command"].startswith("/new/python ")
    assert (f"--data={tmp_path}/moved " in ours["hooks"][0]["command"], theirs) == (True, THEIRS)
    assert str(cli.data) not in settings.read_text()
    cli("disable", "--yes")
    assert settings.read_text() == json.dumps({"hooks": {"Stop": [THEIRS]}, "theme": "dark"}, indent=4)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        (".claude/settings.json", b'{"a": 1,}', "not valid JSON at line 1"),
        (".claude/settings.json", b"\xff\xfe{\0}\0", "not UTF-8"),
        (".codex/hooks.json", b"[]", "not a JSON object"),
        (".codex/hooks.json", b'{"hooks": {"Stop": 1}}', "`hooks.Stop` is not a list"),
        (".pi/agent/extensions/respool.js", b"// mine", "Respool did not write it"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_nothing_changes(cli, home, name, content, reason):
    (home / name).parent.mkdir(parents=True)
    (home / name).write_bytes(content)
    message = cli("enable", *ALL, "--yes", "--json", status=1).json["error"]["message"]
    assert str(home / name) in message
    assert reason in message
    cli("disable", "--yes", status=None)
    assert files(home) == {name: content}


def test_it_finds_the_installed_agents_and_changes_nothing_unasked(cli, home):
    assert "is installed" in cli("enable", "--yes", status=1).err
    (home / "bin/claude").touch(0o755)
    assert "create ~/.claude/settings.json" in cli("enable", "--dry-run").out
    assert "--yes" in cli("enable", status=1).err
    assert list(files(home)) == ["bin/claude"]
    assert cli("enable", "--yes", "--json").json["agents"] == ["claude"]


def test_each_agents_variable_moves_its_files(cli, home):
    names = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "XDG_CONFIG_HOME")
    shown = cli("enable", *ALL, "--yes", env={name: str(home / name) for name in names})
    assert sorted(files(home)) == [
        "CLAUDE_CONFIG_DIR/commands/respool-undo.md",
        "CLAUDE_CONFIG_DIR/settings.json",
        "CODEX_HOME/hooks.json",
        "PI_CODING_AGENT_DIR/extensions/respool.js",
        "XDG_CONFIG_HOME/opencode/plugins/respool.js",
    ]
    assert "Hooks need review" in shown.err


def test_doctor_says_for_each_agent_whether_it_is_recorded(
    cli, server, home, settings, tmp_path, monkeypatch
):
    def statuses():
        return [each["status"] for each in recording(cli).values()]

    assert statuses() == ["not_enabled", "not_installed", "not_installed", "not_installed"]
    cli("enable", *ALL, "--yes")
    assert statuses() == ["enabled", "trust_unknown", "enabled", "enabled"]

    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"disableAllHooks": True}))
    (home / ".codex/hooks.json").write_text("{")
    Commands(tmp_path / "other")("enable", "--agent", "opencode", "--yes")
    monkeypatch.setattr(sys, "executable", "/gone/python")
    cli("enable", "--agent", "pi", "--yes")
    assert statuses() == ["hooks_disabled", "unreadable", "other_data", "python_gone"]
    assert "bad Recording Pi\n    Its hooks run /gone/python" in cli("doctor").out
