"""A response that goes on without its client, and a stream that is picked up where it broke off."""

from openai import OpenAI

client = OpenAI()
with client.responses.create(input="Tell me a story.", background=True, stream=True) as stream:
    created = next(stream)

for event in client.responses.retrieve(
    created.response.id, stream=True, starting_after=created.sequence_number
):
    if event.type == "response.output_text.delta":
        print(event.delta, end="", flush=True)
print()
