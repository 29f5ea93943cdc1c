"""The real coding agents as clients of a door. Each stays one process for a whole conversation.

with AGENTS["pi"](url, "chat", home, folder) as say:
    answer = say("a prompt")
"""

import json
import os
import re
import secrets
import signal
import subprocess
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import httpx2

from tests.agents.bench import PATIENCE, environment_for
from tests.support.server import TOKEN

MODELS = {"chat": "scripted", "messages": "claude-sonnet-5-5"}


@contextmanager
def claude(url, door, home, folder):
    environment = environment_for("claude", home, url) | {"ANTHROPIC_API_KEY": TOKEN}
    program = Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude"
    as_json = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
    command = (program, "--print", *as_json, "--model", MODELS[door], "--allowed-tools", "Bash")

    def say(prompt):
        send(process, {"type": "user", "message": {"role": "user", "content": prompt}})
        return next_event(process, "result").get("result")

    with running(command, environment, folder) as process:
        yield say


@contextmanager
def pi(url, door, home, folder):
    environment = environment_for("pi", home, url)
    protocols = {
        "chat": {"api": "openai-completions", "baseUrl": f"{url}/v1", "compat": {"supportsStore": False}},
        "messages": {"api": "anthropic-messages", "baseUrl": url},
    }
    model = {"id": MODELS[door], "reasoning": True, "input": ["text", "image"]}
    provider = protocols[door] | {"apiKey": TOKEN, "models": [model]}
    (home / ".pi/agent/models.json").write_text(json.dumps({"providers": {"respool": provider}}))
    command = ("pi", "--mode", "rpc", "--model", f"respool/{MODELS[door]}")

    def say(prompt):
        send(process, {"type": "prompt", "message": prompt})
        return text_in(next_event(process, "agent_end")["messages"][-1]["content"])

    with running(command, environment, folder) as process:
        yield say


@contextmanager
def opencode(url, door, home, folder):
    password = secrets.token_urlsafe()
    environment = environment_for("opencode", home, url) | {"OPENCODE_SERVER_PASSWORD": password}
    provider = {
        "npm": {"chat": "@ai-sdk/openai-compatible", "messages": "@ai-sdk/anthropic"}[door],
        "options": {"baseURL": f"{url}/v1", "apiKey": TOKEN},
        "models": {MODELS[door]: {"modalities": {"input": ["text", "image"], "output": ["text"]}}},
    }
    config = {
        "model": f"respool/{MODELS[door]}",
        "provider": {"respool": provider},
        "enabled_providers": ["respool"],
        "share": "disabled",
    }
    (home / ".config/opencode/opencode.json").write_text(json.dumps(config))

    def say(prompt):
        reply = http.post(f"/session/{session}/message", json={"parts": [{"type": "text", "text": prompt}]})
        return text_in(reply.raise_for_status().json()["parts"])

    with running(
        ("opencode", "serve", "--hostname", "127.0.0.1", "--port", "0"), environment, folder
    ) as process:
        ready = next(line for line in process.stdout if "listening on" in line)
        address, auth = re.search(r"http://\S+", ready)[0], ("opencode", password)
        with httpx2.Client(base_url=address, auth=auth, timeout=PATIENCE, trust_env=False) as http:
            session = http.post("/session", json={}).json()["id"]
            yield say


AGENTS = {"claude": claude, "opencode": opencode, "pi": pi}


@contextmanager
def running(command, environment, folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, cwd=folder, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def send(process, message):
    print(json.dumps(message), file=process.stdin, flush=True)


def next_event(process, kind):
    return next(event for event in map(json.loads, process.stdout) if event["type"] == kind)


def text_in(parts):
    return "".join(part["text"] for part in parts if part["type"] == "text")
