"""The whole server, in front of the real embedded model."""

import json
import re
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from tests.doors.clients import ChatClient, MessagesClient
from tests.scripted.prose import prose
from tests.support.helpers import WEATHER, image, png, user
from tests.support.native import Session
from tests.support.server import ProcessServer, download_environment

README = Path(__file__).parent.parent / "README.md"
DEMO_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(900)]


@pytest.fixture
def demo(tmp_path):
    with ProcessServer(tmp_path / "data", "--model", DEMO_MODEL, **download_environment()) as server:
        yield server


def test_the_readme_example_with_nothing_configured(tmp_path):
    example = re.search(r"```python\n(.*?)```", README.read_text(), re.DOTALL)[1]
    with ProcessServer(tmp_path / "data", RESPOOL_TOKEN="", **download_environment()) as server:
        program = example.replace("http://127.0.0.1:8484", server.url)
        printed = subprocess.check_output(
            [sys.executable, "-c", program], env={"RESPOOL_TOKEN": server.sdk.api_key}, text=True
        )
    assert "No provider is configured" in server.log
    assert "Lisbon" in printed


def test_it_remembers_after_kill_9(demo):
    first = demo.ask("My dog is called Biscuit.", temperature=0, max_output_tokens=40, stream=True)
    demo.restart()
    assert "Biscuit" in demo.ask("What is my dog called?", first, temperature=0, max_output_tokens=40).text
    assert "a demo model" in demo.log


def test_a_function_call_and_its_output_through_every_door(demo):
    settings = {"tools": [WEATHER], "temperature": 0, "max_output_tokens": 80, "stream": True}
    asked = demo.ask("What is the weather in Paris?", **settings)
    assert [json.loads(call["arguments"]) for call in asked.calls] == [{"city": "Paris"}]
    assert "31" in demo.ask(asked.outputs("Sunny, 31 degrees"), asked, **settings).text

    for kind in (ChatClient, MessagesClient):
        client = kind(demo, model=DEMO_MODEL, max_tokens=80, extra_body={"temperature": 0})
        client.has_tools = True
        asked = client.say("What is the weather in Paris?", stream=True)
        assert [call[1:] for call in asked.calls] == [("weather", {"city": "Paris"})]
        told = client.answer(asked, "Sunny, 31 degrees")
        assert ("31" in told.text, told.session) == (True, asked.session)
        assert [each["kind"] for each in demo.entries(told.session)] == [
            "user",
            "assistant",
            "tool_result",
            "assistant",
        ]
        billed = demo.usage(session=told.session)
        reported = [each.body["usage"] for each in (asked, told)]
        assert billed["output_tokens"] == sum(
            each.get("output_tokens") or each["completion_tokens"] for each in reported
        )


def test_structured_output_and_an_image_that_it_cannot_see(demo):
    wanted = {
        "type": "json_schema",
        "name": "place",
        "schema": WEATHER["parameters"] | {"additionalProperties": False},
    }
    answer = demo.ask(
        "Name the capital of France.", text={"format": wanted}, temperature=0, max_output_tokens=60
    )
    assert json.loads(answer.text).keys() == {"city"}
    unseen = demo.ask([user([image(png())])], max_output_tokens=16)
    assert [warning["code"] for warning in unseen["warnings"]] == ["image_hidden"]


def test_a_chain_passes_through_several_compactions(tmp_path):
    """So small a model often rambles past a summary's limit. The chain must go on whether it does or not."""
    flags = ("--model", DEMO_MODEL, "--context-window", "1024")
    with ProcessServer(tmp_path / "data", *flags, **download_environment()) as server:
        rule, settings = (
            "Remember this: my dog is called Biscuit.",
            {"temperature": 0, "max_output_tokens": 16},
        )
        last = server.ask(rule, **settings)
        for turn in range(30):
            last = server.ask(f"Note {turn}: {prose(Random(turn), 1000)} Just say OK.", last, **settings)
            assert last.text, last["error"]
            if len(compactions := server.compactions(last.session)) == 3:
                break
        assert [each["trigger"] for each in compactions] == ["threshold"] * 3
        assert abs(compactions[-1]["tokens_after"] / last["usage"]["input_tokens"] - 1) < 0.3
        assert rule in server.get(f"/api/sessions/{last.session}/context")["messages"][0]["text"]
        purposes = {group["key"] for group in server.get("/api/usage", group_by="purpose")["groups"]}
        assert purposes == {"turn", "summary"}


def test_the_built_in_agent_completes_a_run_with_a_tool_call(demo, tmp_path):
    """The folder's path is in the prompt, and can lead so small a model astray. So it gets several folders."""
    for name in ("project", "work", "house", "door", "code"):
        (folder := tmp_path / name).mkdir()
        (folder / "notes.txt").write_text("The door code is 4711.")
        session = Session.create(demo, folder, approval="auto", limits={"steps": 3})
        run = session.say("Use the read tool with path notes.txt. What is the door code?")
        outcome = run["status"], "4711" in run["output_text"], session.results()[:1]
        if has_answered := outcome == ("completed", True, [("ok", "The door code is 4711.")]):
            break
    assert has_answered, outcome
