"""A conversation, and taking something back from it."""

from openai import OpenAI

client = OpenAI()
conversation = client.conversations.create(items=[{"role": "user", "content": "My door code is 4711."}])
client.responses.create(conversation=conversation.id, input="I live in Lisbon.")

secret = client.conversations.items.list(conversation.id, order="asc").data[0]
client.conversations.items.delete(secret.id, conversation_id=conversation.id)
print(client.responses.create(conversation=conversation.id, input="What do you know of me?").output_text)
