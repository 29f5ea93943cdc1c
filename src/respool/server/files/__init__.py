"""The Files API, as OpenAI and as Anthropic speak it."""
