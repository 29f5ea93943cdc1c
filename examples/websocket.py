"""Two turns on one connection. With `store=False`, only the connection remembers the first."""

from openai import OpenAI

with OpenAI().responses.connect() as connection:
    previous = None
    for text in ("I live in Lisbon.", "Which city do I live in?"):
        connection.response.create(input=text, previous_response_id=previous, store=False)
        done = next(
            event for event in connection if event.type in ("response.completed", "response.failed", "error")
        )
        previous = done.response.id
print(done.response.output_text)
