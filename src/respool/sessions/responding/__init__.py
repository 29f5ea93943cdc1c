"""The use cases behind OpenAI's routes: responses, their items, and conversations."""
