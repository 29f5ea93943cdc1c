"""Whatever the `OTEL_*` variables say, the server serves."""

import socket
import subprocess
import sys

import pytest

from tests.support.server import clean_environment

WITHOUT_SDK = "import sys; sys.modules['opentelemetry.sdk'] = None; from respool.cli import main; main()"
IMPATIENT = (
    "from respool import cli; from respool.tracing import export; export.FLUSH_SECONDS = 0.1; cli.main()"
)
FOR_ANOTHER_PROGRAM = {
    "OTEL_PROPAGATORS": "xray",
    "OTEL_PYTHON_TRACER_PROVIDER": "theirs",
    "OTEL_PYTHON_METER_PROVIDER": "theirs",
    "OTEL_PYTHON_LOGGER_PROVIDER": "theirs",
}


@pytest.mark.parametrize(
    ("variables", "warning"),
    [
        (
            {"program": (sys.executable, "-c", WITHOUT_SDK), "imports_afresh": True} | FOR_ANOTHER_PROGRAM,
            "its `otel` extra",
        ),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "Respool speaks 'http/protobuf'"),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "-1"}, "max_queue_size"),
    ],
    ids=["no extra", "grpc", "bad value"],
)
def test_what_cannot_be_honoured_is_a_warning(traced, collector, variables, warning):
    server = traced(**variables)
    assert server.ask("Hello").text == "ok"
    server.finish()
    assert warning in server.log
    assert not collector.raw


@pytest.mark.parametrize("name", ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_SDK_DISABLED", "OTEL_TRACES_EXPORTER"])
def test_the_sdk_is_not_imported_when_tracing_is_off(traced, name):
    """An attempt would fail here, with a warning."""
    value = {"OTEL_SDK_DISABLED": "TRUE", "OTEL_TRACES_EXPORTER": "none"}.get(name, "")
    server = traced(**{name: value}, program=(sys.executable, "-c", WITHOUT_SDK))
    assert server.ask("Hello").text == "ok"
    server.finish()
    assert "OTEL_" not in server.log


def test_a_command_minds_no_variables_of_another_program(collector, tmp_path):
    variables = FOR_ANOTHER_PROGRAM | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    command = [sys.executable, "-m", "respool", "sessions", "--data", str(tmp_path / "data")]
    done = subprocess.run(
        command, env=clean_environment(tmp_path) | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "OTEL_" not in done.stderr and not collector.raw


def test_a_collector_that_never_answers_holds_up_no_request_and_no_exit(traced):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = traced(
            program=(sys.executable, "-c", IMPATIENT),
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT="600",
            OTEL_BSP_MAX_QUEUE_SIZE="2",
            OTEL_BSP_MAX_EXPORT_BATCH_SIZE="1",
        )
        assert [server.ask("Hello").text for _ in range(5)] == ["ok"] * 5
        server.finish()
    assert "did not take the last spans" in server.log
