"""A function tool, with the history kept by the server."""

import json

from openai import OpenAI

client = OpenAI()
city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
tools = [{"type": "function", "name": "weather", "description": "The weather in a city.", "parameters": city}]

response = client.responses.create(input="What is the weather in Oslo?", tools=tools)
while calls := [item for item in response.output if item.type == "function_call"]:
    outputs = [
        {
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": f"Rain in {json.loads(call.arguments)['city']}.",
        }
        for call in calls
    ]
    response = client.responses.create(input=outputs, previous_response_id=response.id, tools=tools)
print(response.output_text)
