"""MLflow's server takes our spans over OTLP, and makes sense of their GenAI attributes."""

import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.scripted import Reply
from tests.support.helpers import eventually
from tests.support.native import Session, shell
from tests.support.server import clean_environment
from tests.tracing.collector import caller

RECEIVER = os.environ.get("RESPOOL_TEST_RECEIVER")
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}

pytestmark = [
    pytest.mark.skipif(
        not RECEIVER, reason="run scripts/install-receiver DIR, and set RESPOOL_TEST_RECEIVER=DIR"
    ),
    pytest.mark.timeout(300),
]


@pytest.fixture
def mlflow(tmp_path):
    def is_up():
        assert server.poll() is None
        with suppress(httpx2.TransportError):
            return client.get("/health").is_success

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    home = tmp_path / "mlflow"
    home.mkdir()
    command = [Path(RECEIVER).resolve() / "bin/mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=1", f"--backend-store-uri=sqlite:///{home}/mlflow.db"]
    with (
        subprocess.Popen(command, cwd=home, env=clean_environment(home) | OFFLINE, process_group=0) as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            eventually(is_up, 200)
            yield client
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def test_mlflow_reads_a_run(mlflow, traced, provider, folder):
    def stored_spans():
        reply = mlflow.get(
            "/api/3.0/mlflow/traces/get", params={"trace_id": f"tr-{1:032x}", "allow_partial": True}
        )
        spans = reply.json()["trace"]["spans"] if reply.is_success else []
        return len(spans) == 5 and sorted(spans, key=lambda span: int(span["start_time_unix_nano"]))

    server = traced(
        OTEL_EXPORTER_OTLP_ENDPOINT=str(mlflow.base_url),
        OTEL_EXPORTER_OTLP_HEADERS="x-mlflow-experiment-id=0",
        OTEL_BSP_SCHEDULE_DELAY="200",
    )
    session = Session.create(server, folder, approval="auto")
    provider.script(shell("echo hi"), Reply("done", input_tokens=70, output_tokens=5))
    session.do("/runs", headers=caller(1), input="Go", wait=True)

    request, run, *parts = spans = eventually(stored_spans, 60)
    read = [{each["key"]: each["value"] for each in span["attributes"]} for span in spans]
    assert [span["name"] for span in spans] == [
        "POST /api/sessions/{session_id}/runs",
        "invoke_agent builtin",
        "chat scripted",
        "execute_tool shell",
        "chat scripted",
    ]
    assert run["parent_span_id"] == request["span_id"]
    assert {span["parent_span_id"] for span in parts} == {run["span_id"]}
    # These attributes are MLflow's own, which it derives from ours.
    types = [each["mlflow.spanType"]["string_value"] for each in read[1:]]
    assert types == ["AGENT", "CHAT_MODEL", "TOOL", "CHAT_MODEL"]
    usage = read[-1]["mlflow.chat.tokenUsage"]["kvlist_value"]["values"]
    assert {each["key"]: int(each["value"]["int_value"]) for each in usage}["total_tokens"] == 75
