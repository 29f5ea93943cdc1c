import json

from tests.agents.setups import Setup
from tests.scripted import Call

# Pi has no tool for questions, and lets an extension add one.
ASKING = """
export default (pi) => pi.registerTool({
  name: "ask",
  description: "Asks the user.",
  parameters: { type: "object", properties: { text: { type: "string" }, choices: { type: "array" } } },
  execute: async (_id, { text, choices }, _signal, _update, ctx) =>
    ({ content: [{ type: "text", text: (await ctx.ui.select(text, choices)) ?? "none" }] }),
});
"""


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
    for name, text in {"prompts/greet.md": "Say hello to $1", "extensions/ask.js": ASKING}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}


SETUP = Setup(
    configure,
    shell=lambda command: Call("bash", {"command": command}),
    write=lambda path, content: Call("write", {"path": path, "content": content}),
    conversations=".pi/agent/sessions",
    question=lambda text, choices: Call("ask", {"text": text, "choices": choices}),
)
