"""The Agents SDK, with a conversation as its session. Set OPENAI_AGENTS_DISABLE_TRACING=1: traces go to OpenAI."""

import os

from agents import Agent, OpenAIConversationsSession, Runner, function_tool


@function_tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}."


agent = Agent(name="Guide", model=os.environ["MODEL"], tools=[weather])
session = OpenAIConversationsSession()
Runner.run_sync(agent, "What is the weather in Oslo?", session=session)
print(Runner.run_sync(agent, "Do I need a coat?", session=session).final_output)
