import json

from tests.agents.setups import Setup
from tests.scripted import Call


def configure(home, url):
    folder = home / ".pi/agent"
    folder.mkdir(parents=True, exist_ok=True)
    model = {"id": "scripted", "input": ["text", "image"]}
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "dummy", "models": [model]}
    settings = {
        "defaultProvider": "mock",
        "defaultModel": "scripted",
        "compaction": {"keepRecentTokens": 1},
        "retry": {"enabled": False},
    }
    (folder / "models.json").write_text(json.dumps({"providers": {"mock": provider}}))
    (folder / "settings.json").write_text(json.dumps(settings))
    return {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}


SETUP = Setup(
    configure,
    shell=lambda command: Call("bash", {"command": command}),
    write=lambda path, content: Call("write", {"path": path, "content": content}),
    conversations=".pi/agent/sessions",
    is_taped=True,
)
