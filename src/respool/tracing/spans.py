"""Our spans in OpenTelemetry's semantic conventions for HTTP and GenAI. What those lack is under `respool.`.

They never enter OpenTelemetry's global context. With a global provider, FastAPI and the MCP client would add
spans of their own, which hold query strings and the text of errors.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import Token
from dataclasses import dataclass, field
from http import HTTPMethod
from typing import Self
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.types import AttributeValue

from respool.errors import RespoolError
from respool.history.entries import AssistantMessage, Compaction, Message, Outcome, ToolResult, Trigger
from respool.history.parts import ToolCall
from respool.history.runs import Run, Status
from respool.history.sessions import BUILTIN, Session
from respool.history.usage import Charge, Usage
from respool.history.users import stored_name
from respool.tracing import Span, active, content

Attributes = Mapping[str, AttributeValue | None]

# A run that is withdrawn never takes its parent, so the oldest are forgotten.
_MAX_QUEUED = 10_000
_MAX_NAME_LENGTH = 200
_TRACE_HEADERS = (b"traceparent", b"tracestate")
_PROVIDERS = {"gemini": "gcp.gemini", "claude": "anthropic", "codex": "openai"}
_OPTIONS = {
    "max_output_tokens": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
    "seed": "seed",
}
_FAILED_OUTCOMES = (Outcome.ERROR, Outcome.UNKNOWN)


@dataclass(frozen=True, slots=True)
class Shared:
    """What all of a server's spans share. `queued` has the parents of the runs that have yet to start."""

    tracer: trace.Tracer
    has_content: bool
    queued: dict[str, Context] = field(default_factory=dict)


class OtelSpan(Span):
    """A span of OpenTelemetry's. With none, it is the root, whose children begin traces."""

    def __init__(self, shared: Shared, span: trace.Span = trace.INVALID_SPAN) -> None:
        self.is_recording = span.is_recording()
        ids = span.get_span_context()
        self.trace_id = trace.format_trace_id(ids.trace_id) if ids.is_valid else None
        self._shared = shared
        self._span = span
        self._shows_content = shared.has_content and self.is_recording
        self._began = time.monotonic()
        self._ended_at: int | None = None
        self._inherited: dict[str, AttributeValue | None] = {}
        self._request: trace.Span = trace.INVALID_SPAN
        self._method = ""
        self._is_run = False
        self._token: Token[Span]

    def __enter__(self) -> Self:
        self._token = active.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        active.reset(self._token)
        if isinstance(error, RespoolError):
            self._fail(error.code or error.type)
            self._set({"respool.provider.status": getattr(error, "provider_status", None)})
        elif isinstance(error, Exception):
            self._fail(type(error).__name__)
        elif error:
            self._set({"respool.cancelled": True})
        self.end(self._ended_at)

    def end(self, at: int | None = None) -> None:
        self._span.end(_nanoseconds(at))

    def request(self, method: str, scheme: str, headers: Mapping[bytes, bytes]) -> Span:
        given = {name.decode(): headers[name].decode("latin-1") for name in _TRACE_HEADERS if name in headers}
        caller = TraceContextTextMapPropagator().extract(given, Context())
        is_known = method in HTTPMethod.__members__
        attributes = {"http.request.method": method if is_known else "_OTHER", "url.scheme": scheme}
        name = method if is_known else "HTTP"
        span = self._child(name, attributes, SpanKind.SERVER, parent=caller)
        span._method, span._request = name, span._span
        return span

    def run(self, run: Run) -> Span:
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": "respool",
            "gen_ai.request.model": run.model or None,
            "respool.run.id": f"{'resp' if run.is_response else 'run'}_{run.uid}",
        }
        if run.is_response:
            span = self._child("invoke_agent", attributes)
            span._request = self._request
        else:
            # Its task was started by whatever freed the session, which may be another caller's run.
            parent = self._shared.queued.pop(run.uid, Context())
            began = run.created_at if run.is_recorded else None
            span = OtelSpan(self._shared)._child("invoke_agent", attributes, parent=parent, began=began)
        span._is_run = True
        return span

    def model_call(self, operation: str, provider: str, model: str, url: str) -> Span:
        address = urlsplit(url)
        port = address.port or {"http": 80, "https": 443}.get(address.scheme)
        attributes = _model_attributes(operation, provider, model)
        attributes |= {"server.address": address.hostname, "server.port": port}
        return self._child(f"{operation} {model}", attributes, SpanKind.CLIENT)

    def reported_call(self, agent: str, charge: Charge, began: int | None, ended: int | None) -> Span:
        provider, _, model = charge.model.partition("/") if "/" in charge.model else (agent, "", charge.model)
        attributes = _model_attributes("chat", provider, model)
        attributes |= {"respool.reported_by": agent, "respool.purpose": charge.purpose}
        span = self._child(f"chat {model}", attributes, SpanKind.CLIENT, began=began)
        span._ended_at = ended
        span.used([charge])
        return span

    def tool_call(self, call: ToolCall) -> Span:
        name = call.name[:_MAX_NAME_LENGTH]
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call.call_id,
            "gen_ai.tool.type": "function",
        }
        span = self._child(f"execute_tool {name}", attributes)
        if span._shows_content:
            span._set({"gen_ai.tool.call.arguments": content.arguments(call)})
        return span

    def compaction(self, trigger: Trigger) -> Span:
        span = self._child("compact", {"respool.compaction.trigger": trigger})
        span._inherited["respool.purpose"] = "summary"
        return span

    def queued(self, run_uid: str) -> None:
        queued = self._shared.queued
        queued[run_uid] = _context_of(trace.NonRecordingSpan(self._span.get_span_context()))
        if len(queued) > _MAX_QUEUED:
            del queued[next(iter(queued))]

    def identify(self, session: Session | None, end_user: str | None = None) -> None:
        if session:
            self._inherited |= {"gen_ai.conversation.id": f"ses_{session.uid}", "user.id": session.end_user}
        if end_user:
            self._inherited["user.id"] = stored_name(end_user)
        self._set(self._inherited)
        if self._request.is_recording():
            self._request.set_attributes(_present(self._inherited))
        if self._is_run:
            agent = session.agent if session else BUILTIN
            self._span.update_name(f"invoke_agent {agent}")
            self._set({"gen_ai.agent.name": agent})

    def responded(self, route: str | None, status: int, request_id: str, key: str | None) -> None:
        self._set({"http.route": route, "http.response.status_code": status})
        self._set({"respool.request.id": request_id, "respool.key": key})
        if route:
            self._span.update_name(f"{self._method} {route}")
        if status >= 500:
            self._fail(str(status))

    def settled(self, run: Run) -> None:
        self._set({"respool.run.status": run.status.value, "respool.run.code": run.code})
        if run.status in (Status.FAILED, Status.INTERRUPTED):
            self._fail(run.code or run.status.value)

    def asked(self, instructions: str | None, messages: Sequence[Message], options: object) -> None:
        self._set({f"gen_ai.request.{name}": getattr(options, ours) for ours, name in _OPTIONS.items()})
        if self._shows_content:
            self._set({"gen_ai.system_instructions": instructions and content.instructions(instructions)})
            self._set({"gen_ai.input.messages": content.input_messages(messages)})

    def answered(self, message: AssistantMessage, *, is_streamed: bool, first_chunk_at: float | None) -> None:
        self._set({"gen_ai.response.finish_reasons": [content.finish_reason(message)]})
        if is_streamed:
            waited = first_chunk_at and first_chunk_at - self._began
            self._set({"gen_ai.request.stream": True, "gen_ai.response.time_to_first_chunk": waited})
        if self._shows_content:
            self._set({"gen_ai.output.messages": content.output_messages(message)})

    def billing(self, bill: Callable[[Charge], None]) -> Callable[[Charge], None]:
        charges: list[Charge] = []

        def count(charge: Charge) -> None:
            charges.append(charge)
            self.used(charges)
            bill(charge)

        return count

    def used(self, charges: Sequence[Charge]) -> None:
        """Unknown is not zero, so what no charge knows is left out."""
        if usages := [each.usage for each in charges if each.usage]:
            usage = sum(usages, Usage())
            counts = {
                "input_tokens": usage.prompt,
                "cache_read.input_tokens": usage.cache_read or None,
                "cache_write.input_tokens": usage.cache_write or None,
                "output_tokens": usage.output,
                "reasoning.output_tokens": usage.reasoning or None,
            }
            self._set({f"gen_ai.usage.{name}": count for name, count in counts.items()})
        costs = [each.cost_usd for each in charges if each.cost_usd is not None]
        if costs:
            unpriced = len(charges) - len(costs)
            self._set({"respool.cost_usd": float(sum(costs)), "respool.unpriced_calls": unpriced or None})

    def returned(self, result: ToolResult) -> None:
        self._set({"respool.tool.outcome": result.outcome.value})
        if result.outcome in _FAILED_OUTCOMES:
            self._fail(f"tool_{result.outcome.value}")
        if self._shows_content:
            self._set({"gen_ai.tool.call.result": content.result(result)})

    def compacted(self, compaction: Compaction | None) -> None:
        self._set({"respool.compaction.method": compaction.method if compaction else "none"})
        if compaction:
            self._set({"respool.compaction.tokens_before": compaction.tokens_before})
            self._set({"respool.compaction.tokens_after": compaction.tokens_after})

    def _child(
        self,
        name: str,
        attributes: Attributes,
        kind: SpanKind = SpanKind.INTERNAL,
        *,
        parent: Context | None = None,
        began: int | None = None,
    ) -> "OtelSpan":
        started = self._shared.tracer.start_span(
            name[:_MAX_NAME_LENGTH],
            _context_of(self._span) if parent is None else parent,
            kind,
            _present({**self._inherited, **attributes}),
            start_time=_nanoseconds(began),
        )
        child = OtelSpan(self._shared, started)
        child._inherited = dict(self._inherited)
        return child

    def _set(self, attributes: Attributes) -> None:
        self._span.set_attributes(_present(attributes))

    def _fail(self, code: str) -> None:
        self._span.set_attribute("error.type", code)
        self._span.set_status(StatusCode.ERROR)


def _model_attributes(operation: str, provider: str, model: str) -> dict[str, AttributeValue | None]:
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model,
    }


def _present(attributes: Attributes) -> dict[str, AttributeValue]:
    """A caller or a provider may give a number that is too large for OTLP, which would fail a whole batch."""
    return {
        name: value
        for name, value in attributes.items()
        if value is not None and not (isinstance(value, int) and abs(value) >= 2**63)
    }


def _context_of(span: trace.Span) -> Context:
    return trace.set_span_in_context(span, Context())


def _nanoseconds(milliseconds: int | None) -> int | None:
    return milliseconds and milliseconds * 1_000_000
