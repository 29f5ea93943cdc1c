import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress

import openai
import psutil
import pytest

from respool.errors import SetupError
from respool.models import local
from respool.models.local.weights import DEMO_MODEL

pytestmark = [
    pytest.mark.skipif(not local.is_installed(), reason="needs the `local` extra"),
    pytest.mark.timeout(900),
]

WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
PARENT = f"""
import time
from respool.models import local
engine = local.Engine.start(local.fetch({DEMO_MODEL!r}, lambda line: None), 512)
print("ready", flush=True)
time.sleep(600)
"""


@pytest.fixture(scope="module")
def weights():
    return local.fetch(DEMO_MODEL, print)


@pytest.fixture(scope="module")
def engine(weights):
    with closing(local.Engine.start(weights, None)) as engine:
        yield engine


def ask(engine, messages, key=None, **options):
    with openai.OpenAI(base_url=engine.url, api_key=key or engine.key, max_retries=0) as client:
        reply = client.chat.completions.create(
            model="local", messages=messages, temperature=0, max_tokens=60, **options
        )
    return reply.choices[0].message


def user(text):
    return {"role": "user", "content": text}


def eventually(condition) -> bool:
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def has_ended(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_model_that_will_not_load_gives_the_reason_in_one_line(tmp_path, capfd):
    (tmp_path / "m.gguf").write_bytes(b"GGUF" + bytes(100))
    children = psutil.Process().children()
    with pytest.raises(SetupError, match=r"^Cannot load broken \(.*version.*\): check that .*\.$"):
        local.Engine.start(local.Weights("broken", tmp_path / "m.gguf"), None)
    assert set(psutil.Process().children()) <= set(children)
    assert capfd.readouterr() == ("", "")


def test_an_unknown_architecture_suggests_an_upgrade(tmp_path):
    writer = pytest.importorskip("gguf").GGUFWriter(tmp_path / "m.gguf", "not-invented-yet")
    with closing(writer):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
    with pytest.raises(SetupError, match=r"not-invented-yet.*upgrade xllamacpp"):
        local.Engine.start(local.Weights("new", tmp_path / "m.gguf"), None)


@pytest.mark.real_model
def test_it_answers_within_its_training_window(engine):
    assert engine.context_window == 8192
    assert "Paris" in ask(engine, [user("What is the capital of France?")]).content


@pytest.mark.real_model
def test_it_calls_a_tool_and_reports_the_result(engine):
    messages = [user("What is the weather in Paris?")]
    reply = ask(engine, messages, tools=[WEATHER], parallel_tool_calls=False)
    (call,) = reply.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Paris"})
    messages += [reply, {"role": "tool", "tool_call_id": call.id, "content": "17 degrees and raining"}]
    assert "17" in ask(engine, messages, tools=[WEATHER], parallel_tool_calls=False).content


@pytest.mark.real_model
def test_it_follows_a_json_schema(engine):
    schema = WEATHER["function"]["parameters"] | {"additionalProperties": False}
    shape = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
    reply = ask(engine, [user("Which city is the capital of France?")], response_format=shape)
    assert json.loads(reply.content) == {"city": "Paris"}


@pytest.mark.real_model
def test_it_refuses_a_request_without_its_key(engine):
    with pytest.raises(openai.AuthenticationError):
        ask(engine, [user("Hello")], extra_headers={"Authorization": openai.omit})
    with pytest.raises(openai.AuthenticationError):
        ask(engine, [user("Hello")], key="wrong")


@pytest.mark.real_model
def test_the_worker_gets_no_secrets_and_no_ctrl_c_and_its_crash_is_seen(weights, monkeypatch):
    for name in ("RESPOOL_TOKEN", "OPENAI_API_KEY", "HF_TOKEN", "CUDA_API_KEY"):
        monkeypatch.setenv(name, "dummy-secret")
    children = set(psutil.Process().children())
    with closing(local.Engine.start(weights, 512)) as engine:
        (worker,) = set(psutil.Process().children()) - children
        assert engine.context_window == 512
        assert "dummy-secret" not in worker.environ().values()
        assert engine.key not in repr([worker.cmdline(), worker.environ(), engine])
        assert os.getsid(worker.pid) != os.getsid(0)
        assert engine.is_alive()
        worker.kill()
        assert eventually(lambda: not engine.is_alive())


@pytest.mark.real_model
@pytest.mark.usefixtures("weights")
def test_the_worker_dies_with_a_killed_parent():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert parent.stdout.readline() == "ready\n"
            (worker,) = psutil.Process(parent.pid).children()
        finally:
            parent.send_signal(signal.SIGKILL)
    assert eventually(lambda: has_ended(worker))
