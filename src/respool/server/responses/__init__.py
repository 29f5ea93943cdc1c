"""OpenAI's Responses API: its shapes, translated to and from ours."""
