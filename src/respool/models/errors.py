"""Classifies what a provider complains of, before anything reacts to it."""

import html
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from enum import StrEnum
from typing import Any

from respool.errors import RespoolError
from respool.safe_json import as_object, as_objects
from respool.text import clean, one_line


class Fault(StrEnum):
    """The kind of a model error. The values are the error codes that callers see."""

    OVERFLOW = "context_length_exceeded"
    BODY_TOO_LARGE = "request_too_large"
    OUTPUT_CAP = "max_output_tokens_too_large"
    IMAGE = "invalid_image"
    SIGNATURE = "invalid_signature"
    UNKNOWN_MODEL = "model_not_found"
    REJECTED = "provider_rejected"
    DENIED = "provider_denied"
    QUOTA = "insufficient_quota"
    THROTTLED = "rate_limit_exceeded"
    UNAVAILABLE = "provider_unavailable"
    CUT_OFF = "provider_cut_off"

    @property
    def may_pass(self) -> bool:
        return self in (Fault.THROTTLED, Fault.UNAVAILABLE, Fault.CUT_OFF)

    @property
    def is_outage(self) -> bool:
        """Whether the route is at fault and not the request, so that another route may answer."""
        return self.may_pass or self in (Fault.QUOTA, Fault.DENIED)


class ModelError(RespoolError):
    """A model call failed. `window` is the model's real window, if the provider named it."""

    status = 502
    type = "model_error"

    def __init__(
        self,
        fault: Fault,
        message: str,
        *,
        retry_after: float | None = None,
        window: int | None = None,
        provider_status: int | None = None,
    ) -> None:
        super().__init__(message, code=fault.value)
        self.fault = fault
        self.retry_after = retry_after
        self.window = window
        self.provider_status = provider_status


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_MAX_MESSAGE_CHARACTERS = 2000
_IS_HTML = re.compile(r"\s*<(?:!doctype|!--|\?xml|html|head|body|title|h1|center|div|p)", re.IGNORECASE)
_TITLE = re.compile(r"<title[^<>]*>([^<]+)", re.IGNORECASE)
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)|<[^<>]*(?:>|\Z)", re.IGNORECASE | re.DOTALL)

_CODES = {
    "context_length_exceeded": Fault.OVERFLOW,
    "exceed_context_size_error": Fault.OVERFLOW,
    "model_context_window_exceeded": Fault.OVERFLOW,
    "1261": Fault.OVERFLOW,
    "request_too_large": Fault.BODY_TOO_LARGE,
    "model_not_found": Fault.UNKNOWN_MODEL,
    "insufficient_quota": Fault.QUOTA,
    "billing_error": Fault.QUOTA,
    "credit_balance_exhausted": Fault.QUOTA,
    "exceeded_current_quota_error": Fault.QUOTA,
    "permission_error": Fault.DENIED,
    "invalid_api_key": Fault.DENIED,
    "authentication_error": Fault.DENIED,
    "invalid_encrypted_content": Fault.SIGNATURE,
    "overloaded_error": Fault.UNAVAILABLE,
}
# These mean the same whatever their words. A 407 is from a proxy on the way.
_PLAIN_STATUSES = {401: Fault.DENIED, 402: Fault.QUOTA, 407: Fault.UNAVAILABLE}
_STATUSES = {403: Fault.DENIED, 413: Fault.BODY_TOO_LARGE}
# An error inside a stream has no status. These codes blame the request, so sending it again cannot help.
_BAD_REQUEST_CODE = _any_of("^invalid_", "image", "policy")
# Further on, a message may quote the request, which must not pass for the state of the account.
_OPENING_CHARACTERS = 200
_NO_CREDIT = _any_of(
    r"credit balance is too low",
    r"insufficient (account )?(balance|credits|funds)",
    r"(all available|out of) credits|credits are depleted",
    r"reached your (specified )?(workspace )?API usage limits",
    r"(exceeded|reached) its monthly spend(ing)? (cap|limit)",
    r"(key|budget) limit exceeded|budget has been exceeded",
)
_NO_CREDIT_CODE = _any_of(r"(spend|usage)_limit_(exceeded|reached)$")
_BAD_KEY = _any_of(r"API key (not valid|expired)", r"(incorrect|invalid|pass a valid) API key")
# A 403 for what the request says, with a key that is good.
_FLAGGED = _any_of("requires moderation", "was flagged", "^request blocked: ")
_FLAGGED_CODES = ("content_policy_violation", "refusal")
# Gemini's details, which a gateway may pass on as text.
_DAILY_QUOTA = re.compile(r"quotaId\W+\w*PerDay")
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d{1,9}(?:\.\d+)?)s")
_QUOTA_FIGURES = _any_of(r"limit:? (\d+),(?: used:? \d+,)? requested:? ~?(\d+)")
_THROTTLE = _any_of(r"rate.?limit", "throttl", "too many requests", r"per (minute|min|day)\b", r"\bTP[MD]\b")
_OUTPUT_CAP = _any_of(
    r"max_(completion_|output_|new_)?tokens\W* (is too large|must be|should be|cannot|may not|value)",
    r"max_(completion_|output_)?tokens: \d+ > \d+",
    r"max_(completion_|output_)?tokens\W+\d+\W+(exceeds|is greater)",
    r"(range of|invalid) max_tokens",
    r"maximum (allowed )?(number of )?(output|completion) tokens",
)
# These are about the cap, even if they mention the context.
_PLAIN_OUTPUT_CAP = _any_of(
    r"the maximum value for `max_\w*tokens` is less", r"maxOutputTokens value of \d+ but"
)
_BODY = _any_of(
    r"(entity|payload|body) (is )?too (large|big)",
    r"exceeds.{0,40}\d ?(bytes|[KM]i?B)\b",
    r"exceeds the maximum (allowed )?(number of bytes|size)",
)
_OVERFLOW = _any_of(
    r"(prompt|input) (is )?too long",
    r"maximum (context|prompt|allowed input) length",
    r"exceeds? (the |this )?(model's |available )?context (window|size|limit|length)",
    r"(longer|greater) than the (model's )?context length",
    r"input token count.*exceeds the maximum",
    r"context.?(window|length).?exceed",
    r"reduce the length of the messages",
    r"exceeds the limit of \d+",
    r"input tokens exceed the configured limit",
    r"exceeded model token limit",
    r"range of input length should be",
    r"prompt exceeds max length",
)
_WINDOW = _any_of(
    r"tokens > (\d+) maximum",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"maximum (?:context|prompt|allowed input) length (?:is |of |\()(\d+)",
    r"with (\d+) maximum context length",
    r"context (?:window|length|size) (?:of (?:only )?|\()(\d+)",
    r"tokens allowed \((\d+)",
    r"(?:exceeds the limit of|exceed the configured limit of|token limit:) (\d+)",
    r"input length should be \[\d+, ?(\d+)",
)
_IMAGE = _any_of(r"\bimages?(\b|_)", "multimodal")
_SIGNATURE = _any_of(
    r"signature",
    r"thinking.? block",
    r"encrypted.content",
    r"\breasoning.? item",
    r"type .reasoning.",
    r"\brs_\w+",
)
_NO_MODEL = _any_of(
    r"model.*(not found|not exist|not a valid)", r"(unknown|invalid|no such) model", r"^model: "
)


def classify(status: int | None, body: Any, headers: Mapping[str, str] | None = None) -> ModelError:
    """Make sense of an error body. `status` is None for one that came inside a successful stream."""
    details = _details(body)
    said = details.get("message") or details.get("detail") or body or ""
    message = one_line(clean(str(said)), _MAX_MESSAGE_CHARACTERS)
    codes = [str(details.get(field)) for field in ("code", "type")]
    status = status or next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), None)
    fault = _account_fault(status, codes, details, message) or _fault(status, codes, message)
    retry_after = retry_after_in(headers or {})
    # With a quota for the day, Gemini still names the seconds that are left of the minute.
    if retry_after is None and fault.may_pass:
        retry_after = _retry_delay(details)
    return ModelError(
        fault,
        one_line(clean(_in_words(said)), _MAX_MESSAGE_CHARACTERS) or f"HTTP {status}",
        retry_after=retry_after,
        window=_window(details, message) if fault is Fault.OVERFLOW else None,
        provider_status=status,
    )


def _in_words(said: Any) -> str:
    """What an error body says, for a person: a web page's title or text, and JSON without its punctuation."""
    match said:
        case dict():
            filled = {name: _in_words(value) for name, value in said.items()}
            return ", ".join(f"{name}: {words}" for name, words in filled.items() if words)
        case list():
            return " ".join(map(_in_words, said))
        case str() if _IS_HTML.match(said):
            title = _TITLE.search(said)
            return html.unescape(title[1] if title else _MARKUP.sub(" ", said))
        case _:
            return "" if said is None else str(said)


def _details(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {}
    error = body.get("error") or body
    if not isinstance(error, dict):
        return body | {"message": body.get("message") or error}
    # A gateway wraps the provider's own words, which are the ones that tell faults apart.
    wrapped = error["metadata"].get("raw") if isinstance(error.get("metadata"), dict) else None
    return error | {"message": f"{error.get('message')}: {wrapped}"} if wrapped else error


def _account_fault(
    status: int | None, codes: list[str], details: dict[str, Any], message: str
) -> Fault | None:
    """Spent credit and refused keys, which also come as 400, 403 and 429, and the 403 that is neither."""
    metadata = as_object(details.get("metadata"))
    is_flagged = "flagged_input" in metadata or metadata.get("error_type") in _FLAGGED_CODES
    if status == 403 and (is_flagged or _FLAGGED.search(message)):
        return Fault.REJECTED
    opening = message[:_OPENING_CHARACTERS]
    if "MCP server" in opening:  # the key and the credit are then those of a hosted tool
        return None
    codes = [*codes, str(as_object(details.get("details")).get("error_code"))]
    if _NO_CREDIT.search(opening) or any(map(_NO_CREDIT_CODE.search, codes)):
        return Fault.QUOTA
    if status == 429 and _DAILY_QUOTA.search(str(details)):
        return Fault.QUOTA
    reasons = [each.get("reason") for each in as_objects(details.get("details"))]
    return Fault.DENIED if "API_KEY_INVALID" in reasons or _BAD_KEY.search(opening) else None


def _fault(status: int | None, codes: list[str], message: str) -> Fault:
    """The order matters: throttles, output caps and size limits borrow the wording of an overflow."""
    if coded := next((_CODES[code] for code in codes if code in _CODES), None):
        return coded
    if status in _PLAIN_STATUSES:
        return _PLAIN_STATUSES[status]
    if (figures := _QUOTA_FIGURES.search(message)) and int(figures[2]) > int(figures[1]):
        return Fault.OVERFLOW  # one request is above the whole quota: waiting never helps
    if status == 429 or _THROTTLE.search(" ".join([message, *codes])):
        return Fault.THROTTLED
    is_about_context = "context" in message.lower()
    if _PLAIN_OUTPUT_CAP.search(message) or (_OUTPUT_CAP.search(message) and not is_about_context):
        return Fault.OUTPUT_CAP
    if _BODY.search(message):
        return Fault.BODY_TOO_LARGE
    if _OVERFLOW.search(message):
        return Fault.OVERFLOW
    is_bad_request = any(map(_BAD_REQUEST_CODE.search, codes))
    return _fault_by_status(status or (400 if is_bad_request else 500), message)


def _fault_by_status(status: int, message: str) -> Fault:
    if status in _STATUSES:
        return _STATUSES[status]
    if _IMAGE.search(message) and (status < 500 or "not supported" in message):
        return Fault.IMAGE
    if status >= 500 or status in (408, 409):
        return Fault.UNAVAILABLE
    if _SIGNATURE.search(message):
        return Fault.SIGNATURE
    return Fault.UNKNOWN_MODEL if _NO_MODEL.search(message) else Fault.REJECTED


def _window(details: dict[str, Any], message: str) -> int | None:
    if isinstance(details.get("n_ctx"), int):
        return int(details["n_ctx"])
    found = _QUOTA_FIGURES.search(message) or _WINDOW.search(re.sub(r"(?<=\d),(?=\d{3})", "", message))
    return int(next(group for group in found.groups() if group)) if found else None


def _retry_delay(details: dict[str, Any]) -> float | None:
    found = _RETRY_DELAY.search(str(details))
    return float(found[1]) if found else None


def retry_after_in(headers: Mapping[str, str]) -> float | None:
    for name, seconds_per_unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "").strip()
        if re.fullmatch(r"\d+(\.\d+)?", value):
            return float(value) * seconds_per_unit
    try:
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
