"""Each vendor's way of saying that a prompt does not fit."""

from .rules import Refused


def openai(tokens, window):
    message = (
        f"This model's maximum context length is {window} tokens. However, your messages resulted in "
        f"{tokens} tokens. Please reduce the length of the messages."
    )
    return Refused(message, code="context_length_exceeded")


def deepseek(tokens, window):
    return Refused(
        f"This model's maximum context length is {window} tokens. However, you requested {tokens} tokens."
    )


def kimi(tokens, window):
    return Refused(f"Your request exceeded model token limit: {window} (requested: {tokens})")


def mistral(tokens, window):
    message = f"Prompt contains {tokens} tokens, too large for model with {window} maximum context length"
    return Refused(message, body={"object": "error", "message": message, "type": "invalid_request_error"})


def gemini(tokens, window):
    message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
    return Refused(message, body=[{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}])


def llama_cpp(tokens, window):
    message = f"request ({tokens} tokens) exceeds the available context size ({window} tokens)"
    error = {"code": 400, "message": message, "type": "exceed_context_size_error"}
    return Refused(message, body={"error": error | {"n_prompt_tokens": tokens, "n_ctx": window}})


def anthropic(tokens, window):
    return Refused(f"prompt is too long: {tokens} tokens > {window} maximum")


def responses(tokens, window):
    return Refused("Your input exceeds the context window of this model.", code="context_length_exceeded")


BY_VENDOR = {
    "openai": openai,
    "deepseek": deepseek,
    "kimi": kimi,
    "mistral": mistral,
    "gemini": gemini,
    "local": llama_cpp,
    "anthropic": anthropic,
    "responses": responses,
}


def tokens_read(vendor, tokens, window):
    """How much of the prompt the model reads. Only Ollama reads less than all of it and says nothing."""
    if window is None or tokens <= window:
        return tokens
    if vendor == "ollama":
        return window // 2
    raise BY_VENDOR[vendor](tokens, window)
