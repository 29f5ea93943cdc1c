"""A collector for tests, and callers whose spans it can tell apart."""

from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    seconds: float
    is_error: bool
    attributes: dict

    def __getitem__(self, name):
        return self.attributes.get(name)


def _plain(value):
    held = getattr(value, value.WhichOneof("value"))
    return [_plain(each) for each in held.values] if value.HasField("array_value") else held


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.raw += body
        self.server.credentials = self.headers["Authorization"]
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.resource = {each.key: _plain(each.value) for each in group.resource.attributes}
            for span in (span for scope in group.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                seconds = (span.end_time_unix_nano - span.start_time_unix_nano) / 1e9
                attributes = {each.key: _plain(each.value) for each in span.attributes}
                self.server.spans.append(Span(span.name, *ids, seconds, span.status.code == 2, attributes))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Collector(ThreadingHTTPServer):
    """An OTLP receiver that keeps every byte, so that a test can say what was not sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.raw = [], b""

    def under(self, parent_id):
        return [span for span in self.spans if span.parent == parent_id]

    def named(self, name):
        return [span for span in self.spans if span.name == name]


def caller(number, flags="01"):
    """The headers of a caller whose span has the id `span_id(number)`."""
    return {"traceparent": f"00-{number:032x}-{span_id(number)}-{flags}"}


def span_id(number):
    return f"{number:016x}"
