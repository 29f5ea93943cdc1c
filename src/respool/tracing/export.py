"""Turns tracing on if the standard `OTEL_*` variables ask for it.

A shell may have set them for another program. So what cannot be honoured is a warning, and never stops the server.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from respool import __version__, tracing

log = logging.getLogger(__name__)

FLUSH_SECONDS = 3

_CONTENT_ON = ("true", "span_only", "span_and_event")
_NO_EXTRA = "Install Respool with its `otel` extra, or set OTEL_SDK_DISABLED=true."


@contextmanager
def exporting() -> Iterator[None]:
    """Spans are sent in batches, from a thread. What is left when the block ends gets `FLUSH_SECONDS`."""
    flush = None
    try:
        flush = _start() if _is_wanted() else None
    except ImportError:
        log.warning("The OTEL_* variables ask for traces, but none are sent. %s", _NO_EXTRA)
    except (ValueError, RuntimeError, OSError) as error:
        log.warning("The OTEL_* variables ask for traces, but none are sent. %s", error)
    try:
        yield
    finally:
        if flush:
            # The SDK's own shutdown would wait half a minute for a dead collector.
            flushing = threading.Thread(target=flush, daemon=True)
            flushing.start()
            flushing.join(FLUSH_SECONDS)
            if flushing.is_alive():
                log.warning("The collector did not take the last spans within %s seconds.", FLUSH_SECONDS)


def ignore_plugins() -> None:
    """FastAPI and the MCP client use OpenTelemetry's API, which raises if a variable names a plug-in that we lack.

    Call this before either is imported. The variables stay, for the commands that agents run.
    """
    names = ("OTEL_PROPAGATORS", "OTEL_PYTHON_TRACER_PROVIDER", "OTEL_PYTHON_METER_PROVIDER")
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    if hidden:
        from opentelemetry import metrics, propagate, trace  # noqa: F401

        trace.set_tracer_provider(trace.NoOpTracerProvider())
        metrics.set_meter_provider(metrics.NoOpMeterProvider())
        os.environ.update(hidden)


def _is_wanted() -> bool:
    exporters = _variable("OTEL_TRACES_EXPORTER")
    if _variable("OTEL_SDK_DISABLED") == "true" or exporters == "none":
        return False
    return bool(exporters or _otlp("ENDPOINT"))


def _require_supported() -> None:
    exporters = _variable("OTEL_TRACES_EXPORTER") or "otlp"
    if "otlp" not in map(str.strip, exporters.split(",")):
        raise ValueError(f"OTEL_TRACES_EXPORTER is {exporters!r}, and Respool has only 'otlp'.")
    if (_otlp("PROTOCOL") or "http/protobuf") != "http/protobuf":
        advice = (
            "Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to that, and the endpoint to the collector's HTTP port."
        )
        raise ValueError(
            f"The protocol is {_otlp('PROTOCOL')!r}, and Respool speaks 'http/protobuf'. {advice}"
        )
    if _otlp("ENDPOINT") and urlsplit(_otlp("ENDPOINT")).scheme not in ("http", "https"):
        raise ValueError("The OTLP endpoint must begin with http:// or https://.")


def _start() -> Callable[[], None]:
    """Returns what flushes the last spans."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from respool.tracing.spans import OtelSpan, Shared

    _require_supported()
    _quieten_sdk()
    ours = Resource.create({"service.name": "respool", "service.version": __version__})
    provider = TracerProvider(resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    has_content = _variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in _CONTENT_ON
    tracing.root = OtelSpan(Shared(provider.get_tracer("respool", __version__), has_content))
    return provider.shutdown


def _quieten_sdk() -> None:
    def without_header(record: logging.LogRecord) -> bool:
        record.msg, record.args = "An OTLP header is left out, since it is not URL-encoded name=value.", ()
        return True

    # These would quote the collector's credentials, a caller's `tracestate`, and each retry of a batch.
    logging.getLogger("opentelemetry.util.re").addFilter(without_header)
    logging.getLogger("opentelemetry.trace.span").setLevel(logging.ERROR)
    logging.getLogger("opentelemetry.exporter").setLevel(logging.ERROR)


def _otlp(setting: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_TRACES_{setting}") or _variable(f"OTEL_EXPORTER_OTLP_{setting}")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
