import json

from tests.agents.setups import Setup, form
from tests.scripted import Call

QUIET = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS")


def configure(home, url):
    model = {
        "limit": {"context": 128000, "output": 4096},
        "modalities": {"input": ["text", "image"], "output": ["text"]},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": "dummy"},
        "models": {"m": model, "other": model},
    }
    config = {
        "model": "mock/m",
        "share": "disabled",
        "enabled_providers": ["mock"],
        "provider": {"mock": provider},
        "compaction": {"tail_turns": 1},
        "command": {"greet": {"template": "Say hello to $ARGUMENTS"}},
    }
    folder = home / ".config/opencode"
    (folder / "node_modules").mkdir(parents=True, exist_ok=True)
    (folder / "opencode.json").write_text(json.dumps(config))
    # With this it sees no need to fetch its package for plugins. If it tried, it would reach only the provider.
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (folder / "package-lock.json").write_text(json.dumps(lock))
    return {f"OPENCODE_DISABLE_{name}": "1" for name in QUIET} | {"npm_config_registry": url}


SETUP = Setup(
    configure,
    shell=lambda command: Call("bash", {"command": command, "description": "a command"}),
    write=lambda path, content: Call("write", {"filePath": path, "content": content}),
    conversations=".local/share/opencode",
    question=lambda text, choices: Call("question", form(text, choices)),
    child=lambda task: [Call("task", {"description": "a task", "prompt": task, "subagent_type": "general"})],
)
