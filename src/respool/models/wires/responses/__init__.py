"""OpenAI's Responses, used without state: the history is ours, and the provider is asked to store none."""
