import json
import time
from email.utils import formatdate

import pytest

from respool.models.errors import Fault, classify

OVERFLOWS = [
    (400, "prompt is too long: 210000 tokens > 200000 maximum", 200_000),
    (400, "input length and `max_tokens` exceed context limit: 195000 + 8192 > 200000", 200_000),
    (400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens", 8192),
    (400, "'max_tokens' is too large: 900. This model's maximum context length is 4096 tokens", 4096),
    (None, "Your input exceeds the context window of this model.", None),
    (
        400,
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
        1_048_575,
    ),
    (400, "Input is too long for requested model.", None),
    (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens", 131_072),
    (400, "Please reduce the length of the messages or completion", None),
    (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000", 6000),
    (429, "Request too large on tokens per min (TPM): Limit 30000, Requested 31000.", 30_000),
    (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32_768),
    (400, "Input length 9000 exceeds the maximum allowed input length of 8,000 tokens", 8000),
    (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
    (400, "prompt token count of 70000 exceeds the limit of 64000", 64_000),
    (400, "Your request exceeded model token limit: 131072", 131_072),
    (400, "invalid params, context window exceeds limit", None),
    (400, "Input tokens exceed the configured limit of 272000 tokens.", 272_000),
    (400, "Range of input length should be [1, 30720]", 30_720),
    (400, "litellm.ContextWindowExceededError", None),
    (500, "the request exceeds the available context size, try increasing it", None),
    (400, "Requested tokens (3000) exceed context window of 2048", 2048),
    (400, "The number of tokens to keep is greater than the context length", None),
]
OTHERS = [
    (429, "Rate limit on tokens per min (TPM): Limit 30000, Used 29000, Requested 2000", Fault.THROTTLED),
    (400, "ThrottlingException: Too many tokens, prompt too long for now", Fault.THROTTLED),
    (
        400,
        "max_tokens: 100000 > 64000, which is the maximum allowed number of output tokens",
        Fault.OUTPUT_CAP,
    ),
    (
        400,
        "max_tokens is too large: 99999. This model supports at most 16384 completion tokens",
        Fault.OUTPUT_CAP,
    ),
    (400, "max_tokens 9000 exceeds the limit of 4096", Fault.OUTPUT_CAP),
    (413, "Request Entity Too Large", Fault.BODY_TOO_LARGE),
    (413, "The request body exceeds the limit of 1048576 bytes", Fault.BODY_TOO_LARGE),
    (500, "image input is not supported", Fault.IMAGE),
    (400, "Invalid `signature` in `thinking` block", Fault.SIGNATURE),
    (404, "model 'nope' not found, try pulling it first", Fault.UNKNOWN_MODEL),
    (403, "Forbidden", Fault.DENIED),
    (402, "Insufficient balance", Fault.QUOTA),
    (502, "Bad gateway", Fault.UNAVAILABLE),
    (None, "Something broke", Fault.UNAVAILABLE),
    (422, "top_k must be positive", Fault.REJECTED),
]
ACCOUNTS = [
    (400, "You have reached your specified workspace API usage limits.", {}, Fault.QUOTA),
    (
        429,
        "No",
        {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
        Fault.QUOTA,
    ),
    (429, "No", {"code": "project_spend_limit_exceeded"}, Fault.QUOTA),
    (429, "No", {"code": "credit_balance_exhausted"}, Fault.QUOTA),
    (429, "Your billing account has exceeded its monthly spending cap", {}, Fault.QUOTA),
    (429, "Your team has either used all available credits or reached its limit", {}, Fault.QUOTA),
    (429, "Your account is suspended", {"type": "exceeded_current_quota_error"}, Fault.QUOTA),
    (402, "Insufficient Balance", {"code": "invalid_request_error"}, Fault.QUOTA),
    (402, "Add credits, or lower the maximum output tokens", {"code": 402}, Fault.QUOTA),
    (403, "Key limit exceeded (total limit)", {"code": 403}, Fault.QUOTA),
    (400, "Budget has been exceeded! Current cost: 11, Max budget: 10", {}, Fault.QUOTA),
    (400, "No", {"status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]}, Fault.DENIED),
    (400, "API key expired. Please renew the API key.", {}, Fault.DENIED),
    (400, "Incorrect API key provided: xa***ey.", {}, Fault.DENIED),
    (403, "No", {"metadata": {"reasons": ["violence"], "flagged_input": "invalid API key"}}, Fault.REJECTED),
    (None, "gpt-5 requires moderation on OpenAI. Your input was flagged.", {"code": 403}, Fault.REJECTED),
    (
        403,
        "Request blocked: prompt injection patterns detected",
        {"type": "permission_error"},
        Fault.REJECTED,
    ),
    (
        403,
        "This image is not allowed",
        {"metadata": {"error_type": "content_policy_violation"}},
        Fault.REJECTED,
    ),
    (400, "MCP server 'shop' answered: invalid API key", {}, Fault.REJECTED),
    (422, "Not a list: " + "word " * 50 + "insufficient funds", {}, Fault.REJECTED),
    (407, "Proxy Authentication Required", {}, Fault.UNAVAILABLE),
]


@pytest.mark.parametrize(("status", "message", "fields", "fault"), ACCOUNTS)
def test_spent_credit_and_a_refused_key_are_told_from_throttling_and_moderation(
    status, message, fields, fault
):
    assert classify(status, {"error": {"message": message} | fields}).fault is fault


@pytest.mark.parametrize("through_a_gateway", [False, True])
@pytest.mark.parametrize(
    ("period", "meaning"), [("Minute", (Fault.THROTTLED, 38.5)), ("Day", (Fault.QUOTA, None))]
)
def test_gemini_names_its_wait_and_its_quota_in_the_body(period, meaning, through_a_gateway):
    details = [
        {"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "38.5s"},
    ]
    message = "You exceeded your current quota, please check your plan and billing details."
    body = [{"error": {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}}]
    if through_a_gateway:
        body = {"error": {"message": "Provider returned error", "metadata": {"raw": json.dumps(body)}}}
    error = classify(429, body)
    assert (error.fault, error.retry_after) == meaning


@pytest.mark.parametrize(("status", "message", "window"), OVERFLOWS)
def test_overflow_is_recognised_with_the_window_that_it_names(status, message, window):
    error = classify(status, {"error": {"message": message}})
    assert (error.fault, error.window) == (Fault.OVERFLOW, window)


@pytest.mark.parametrize(("status", "message", "fault"), OTHERS)
def test_other_faults_are_not_overflow_whatever_their_wording(status, message, fault):
    assert classify(status, {"error": {"message": message}}).fault is fault


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"type": "exceed_context_size_error", "code": 400, "n_ctx": 4096, "message": "no"}},
        [{"error": {"message": "maximum context length is 4096"}}],
        {"object": "error", "message": "maximum context length is 4096"},
        {"error": "maximum context length is 4096"},
        {"detail": "maximum context length is 4096"},
        {
            "error": {
                "message": "Provider returned error",
                "metadata": {"raw": "maximum context length is 4096"},
            }
        },
        "maximum context length is 4096",
    ],
)
def test_every_shape_of_error_body_is_read(body):
    assert classify(400, body).window == 4096


def test_retry_after_in_each_form():
    def wait(**headers):
        return classify(
            429, None, {name.replace("_", "-"): value for name, value in headers.items()}
        ).retry_after

    assert (wait(retry_after="2"), wait(retry_after="2", retry_after_ms="1500")) == (2, 1.5)
    assert 20 < wait(retry_after=formatdate(time.time() + 30, usegmt=True)) <= 30
    assert wait(retry_after="soon") is wait(retry_after="-1") is wait() is None
