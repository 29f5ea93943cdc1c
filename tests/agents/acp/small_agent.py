"""A small ACP agent that does what a test has scripted, and notes what it hears.

Its folder is its first argument. `steps.json` there is taken by the next prompt, and `traits.json` says how it
differs. It keeps a conversation as a file of prompts.
"""

import json
import os
import sys
import time
import uuid
from pathlib import Path

FOLDER = Path(sys.argv[1])
TRAITS = json.loads((FOLDER / "traits.json").read_text())
OPTIONS = {
    "modes": {
        "currentModeId": "careful",
        "availableModes": [{"id": "careful", "name": "Careful"}, {"id": "bold", "name": "Bold"}],
    },
    "configOptions": [
        {
            "id": "brain",
            "name": "Model",
            "category": "model",
            "type": "select",
            "currentValue": "s",
            "options": [{"value": "s", "name": "Small"}, {"value": "l", "name": "Large"}],
        }
    ],
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(**heard):
    with (FOLDER / "heard.jsonl").open("a") as file:
        print(json.dumps(heard), file=file)


def update(session, fields):
    send(method="session/update", params={"sessionId": session, "update": fields})


def conversation(session):
    file = FOLDER / f"{session}.chat"
    return json.loads(file.read_text()) if file.exists() else []


def initialize(params):
    able = {
        "loadSession": TRAITS.get("loads", True),
        "promptCapabilities": {"image": TRAITS.get("sees", True)},
    }
    return {"result": {"protocolVersion": 1, "agentCapabilities": able}}


def new(params):
    session = uuid.uuid4().hex
    commands = [{"name": "tidy", "description": "Tidies up."}, *TRAITS.get("commands", [])]
    update(session, {"sessionUpdate": "available_commands_update", "availableCommands": commands})
    return {"result": {"sessionId": session, **OPTIONS}}


def load(params):
    """Like some real ones, it reports success for a conversation that it does not have."""
    for text in conversation(params["sessionId"]):
        for kind, piece in (("user", text[:3]), ("user", text[3:]), ("agent", "replayed")):
            chunk = {"sessionUpdate": f"{kind}_message_chunk", "content": {"type": "text", "text": piece}}
            update(params["sessionId"], chunk)
    modes = OPTIONS["modes"] | {"currentModeId": TRAITS.get("loads_in", "careful")}
    return {"result": OPTIONS | {"modes": modes}}


def prompt(params):
    session, script = params["sessionId"], FOLDER / "steps.json"
    prompts = [*conversation(session), "".join(each.get("text", "") for each in params["prompt"])]
    (FOLDER / f"{session}.chat").write_text(json.dumps(prompts))
    note(conversation=prompts)
    for step in json.loads(script.read_text()):
        match step:
            case {"sessionUpdate": _}:
                update(session, step)
            case {"request": method, "params": fields}:
                send(id="asked", method=method, params={"sessionId": session, **fields})
                note(reply=json.loads(sys.stdin.readline()))
            case {"print": text}:
                print(text, flush=True)
            case {"shell": command}:
                os.system(command)
            case {"exit": words}:
                sys.exit(words)
            case {"hang": seconds}:
                time.sleep(seconds)
            case _:
                return step
    return {"result": {"stopReason": "end_turn"}}


METHODS = {"initialize": initialize, "session/new": new, "session/load": load, "session/prompt": prompt}

for line in sys.stdin:
    request = json.loads(line)
    method = request.get("method")
    note(**request)
    if method and "id" in request and method != TRAITS.get("ignores"):
        answer = TRAITS.get(method) or METHODS.get(method, lambda _: {"result": {}})(request["params"])
        send(id=request["id"], **answer)
