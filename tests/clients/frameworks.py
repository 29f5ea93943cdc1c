"""SDKs and frameworks as clients of a door. Each takes prompts, runs the `weather` tool, and returns the answers.

Every other turn is streamed.
"""

import asyncio
import json
import operator
import shutil
from functools import reduce
from pathlib import Path

import anthropic
import openai
import pydantic

from tests.agents.setups import programs
from tests.clients.coding_agents import MODELS
from tests.clients.test_real_clients import run, weather
from tests.support.helpers import user
from tests.support.server import TOKEN


def openai_sdk(url, door, prompts, home):
    class Weather(pydantic.BaseModel):
        city: str

    def step(is_streamed):
        tools = [openai.pydantic_function_tool(Weather, name="weather")]
        request = {"model": MODELS[door], "messages": history, "tools": tools}
        if not is_streamed:
            return client.chat.completions.create(**request).choices[0].message
        with client.chat.completions.stream(**request) as events:
            return events.get_final_completion().choices[0].message

    history, answers = [], []
    with openai.OpenAI(base_url=f"{url}/v1", api_key=TOKEN) as client:
        for turn, prompt in enumerate(prompts):
            history.append(user(prompt))
            while (said := step(turn % 2)).tool_calls:
                history.append(said)
                for call in said.tool_calls:
                    result = weather(**json.loads(call.function.arguments))
                    history.append({"role": "tool", "tool_call_id": call.id, "content": result})
            history.append(said)
            answers.append(said.content)
    return answers


def anthropic_sdk(url, door, prompts, home):
    history, answers = [], []
    settings = {"model": MODELS[door], "max_tokens": 2000, "tools": [anthropic.beta_tool(weather)]}
    with anthropic.Anthropic(base_url=url, api_key=TOKEN) as client:
        for turn, prompt in enumerate(prompts):
            history.append(user(prompt))
            runner = client.beta.messages.tool_runner(**settings, messages=history, stream=bool(turn % 2))
            for step in runner:
                said = step.get_final_message() if turn % 2 else step
                history.append({"role": "assistant", "content": said.content})
                history += filter(None, [runner.generate_tool_call_response()])
            answers.append(said.content[-1].text)
    return answers


def langchain(url, door, prompts, home):
    from langchain_anthropic import ChatAnthropic
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    def step(is_streamed):
        return reduce(operator.add, model.stream(history)) if is_streamed else model.invoke(history)

    kind, base_url = (ChatOpenAI, f"{url}/v1") if door == "chat" else (ChatAnthropic, url)
    looking_up = tool(weather)
    model = kind(model=MODELS[door], base_url=base_url, api_key=TOKEN).bind_tools([looking_up])
    history, answers = [("system", "Be brief.")], []
    for turn, prompt in enumerate(prompts):
        history.append(("user", prompt))
        while (said := step(turn % 2)).tool_calls:
            history += [said, *map(looking_up.invoke, said.tool_calls)]
        history.append(said)
        answers.append(said.text)
    return answers


def pydantic_ai(url, door, prompts, home):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    async def watch(context, events):
        """With a handler for events, the agent streams."""
        async for _ in events:
            pass

    async def converse():
        history, answers = [], []
        async with Agent(model, instructions="Be brief.", tools=[weather]) as agent:
            for turn, prompt in enumerate(prompts):
                handler = watch if turn % 2 else None
                result = await agent.run(prompt, message_history=history, event_stream_handler=handler)
                history = result.all_messages()
                answers.append(result.output)
        return answers

    if door == "chat":
        model = OpenAIChatModel(MODELS[door], provider=OpenAIProvider(base_url=f"{url}/v1", api_key=TOKEN))
    else:
        model = AnthropicModel(MODELS[door], provider=AnthropicProvider(base_url=url, api_key=TOKEN))
    return asyncio.run(converse())


def ai_sdk(url, door, prompts, home, package=None):
    (home / "node_modules").symlink_to(programs().parent / "sdk/node_modules")
    program = shutil.copy(Path(__file__).with_name("ai_sdk_doors.mjs"), home)
    package = package or {"chat": "openai", "messages": "anthropic"}[door]
    return run("node", program, package, MODELS[door], *prompts, home=home, URL=url, TOKEN=TOKEN).splitlines()


def ai_sdk_compatible(url, door, prompts, home):
    return ai_sdk(url, door, prompts, home, "openai-compatible")
