"""The benchmarks run, and measure what they say. A few turns are too few to judge speed or growth."""

import asyncio
import os
import re
import subprocess
import sys
import time
from itertools import islice

import pytest

from benchmarks import chain, servers
from benchmarks.clients import Conversation, connect
from benchmarks.meters import cpu_seconds
from benchmarks.text import passages


@pytest.mark.slow
def test_the_chain_benchmark_compares_limits_with_none(pytestconfig):
    command = [sys.executable, "-m", "benchmarks.chain", "--limits", "--turns=2", "--chains=1"]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert len(re.findall(r"^(ok|FAILED): ", run.stdout, re.MULTILINE)) == 2, run.stderr


@pytest.mark.slow
def test_the_chain_benchmark_reports_every_figure(stream, pytestconfig):
    options = ["--turns=5", "--chains=2", *(["--stream"] if stream else [])]
    command = [sys.executable, "-m", "benchmarks.chain", *options]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)

    verdicts = re.findall(r"^(ok|FAILED): ", run.stdout, re.MULTILINE)
    assert len(verdicts) == 2, run.stderr
    assert run.returncode == (1 if "FAILED" in verdicts else 0)
    for row in ("CPU ms a turn, turns 5-5", "Median latency ms, turns 1-1", "RSS MB at the end"):
        assert re.search(rf"\| {row} +\| \d", run.stdout)
    assert re.search(r"\| 10 +\| 14,000 ", run.stdout)


@pytest.mark.slow
def test_the_benchmark_of_resent_histories_judges_every_door(pytestconfig):
    options = ["--turns=3", "--chains=1", "--no-peer", "--stream"]
    command = [sys.executable, "-m", "benchmarks.resent", *options]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)

    judged = re.findall(r"^(?:ok|FAILED): disk of (\S+),", run.stdout, re.MULTILINE)
    assert judged == ["/v1/chat/completions", "/v1/messages", "/v1/responses"], run.stderr
    for row in ("previous_response_id", *judged):
        assert re.search(rf"\| {row} +\| [\d.]+ +\| [\d.]+ +\| [\d.]+ ", run.stdout)


@pytest.mark.slow
def test_the_benchmark_of_stalls_reports_a_route(pytestconfig):
    command = [sys.executable, "-m", "benchmarks.stall", "--only=GET /api/usage|conversations wrong"]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert "ok: inputs that got a wrong answer: 0" in run.stdout, run.stderr
    assert re.search(r"\| `POST /v1/conversations` +\| wrong items +\| 400 +\| \d", run.stdout)


@pytest.mark.slow
def test_a_limit_that_is_reached_fails_the_benchmark(monkeypatch, capsys):
    monkeypatch.setattr(chain, "MAX_CPU_RATIO", 0)
    monkeypatch.setattr(chain, "MAX_DISK_GROWTH", 0)
    monkeypatch.setattr(sys, "argv", ["chain", "--turns=1", "--chains=1"])
    with pytest.raises(SystemExit, match=r"^1$"):
        chain.main()
    assert capsys.readouterr().out.count("FAILED: ") == 2


@pytest.mark.slow
def test_a_model_that_did_not_get_the_whole_history_is_noticed(tmp_path):
    async def check_after_a_shorter_request(model, respool):
        async with connect() as http:
            longer, shorter = (Conversation(http, respool, stream=False) for _ in range(2))
            for conversation in (longer, longer, shorter):
                await conversation.say("Hello")
            await longer.chat_request(model)

    with (
        servers.instant_model() as model,
        servers.respool(model, tmp_path) as respool,
        pytest.raises(servers.BenchmarkError, match=r"The model got \d+ bytes"),
    ):
        asyncio.run(check_after_a_shorter_request(model, respool))


@pytest.mark.parametrize("platform", [sys.platform, "other"])
def test_the_cpu_clock_agrees_with_pythons_own(platform, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    assert cpu_seconds(os.getpid()) == pytest.approx(time.process_time(), abs=0.1)


def test_passages_have_the_exact_size_and_do_not_repeat():
    texts = list(islice(passages(1000), 400))
    assert {len(text.encode()) for text in texts} == {1000}
    assert len(set(texts)) == len(texts)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        ["age", "--quick"],
        ["chain", "--at-once", "--chains=1"],
        ["importing", "--megabytes=1"],
        ["crowd", "--sessions=50", "--streams=5"],
        ["hooks", "--turns=2"],
        ["disk", "--turns=2"],
        pytest.param(["sandbox", "--turns=1"], marks=pytest.mark.sandbox),
    ],
)
def test_a_benchmark_reaches_its_verdicts(command, pytestconfig):
    module = [sys.executable, "-m", f"benchmarks.{command[0]}", *command[1:]]
    run = subprocess.run(module, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert len(re.findall(r"^(ok|FAILED): .*\d", run.stdout, re.MULTILINE)) >= 1, run.stderr
