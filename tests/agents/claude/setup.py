import json

from tests.agents.setups import Setup, form
from tests.scripted import Call

QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
)


def configure(home, url):
    (home / ".claude").mkdir(exist_ok=True)
    permissions = {"defaultMode": "acceptEdits"}
    settings = {"model": "claude-sonnet-4-5", "permissions": permissions}
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    (home / ".claude/commands").mkdir(exist_ok=True)
    (home / ".claude/commands/greet.md").write_text("Say hello to $ARGUMENTS")
    return dict.fromkeys(QUIET, "1") | {
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "CLAUDE_CODE_TMPDIR": str(home),
    }


SETUP = Setup(
    configure,
    shell=lambda command: Call("Bash", {"command": command}),
    write=lambda path, content: Call("Write", {"file_path": path, "content": content}),
    conversations=".claude/projects",
    question=lambda text, choices: Call("AskUserQuestion", form(text, choices, multiSelect=False)),
    child=lambda task: [
        Call("Agent", {"description": "a task", "prompt": task, "subagent_type": "general-purpose"})
    ],
)
