// A conversation of Vercel's AI SDK, which prints each answer. Every other turn is streamed.
// Arguments: the provider's package, the model, and the prompts.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [provider, name, ...prompts] = process.argv.slice(2);
const settings = { baseURL: `${process.env.URL}/v1`, apiKey: process.env.TOKEN };
const models = {
  anthropic: createAnthropic(settings),
  openai: createOpenAI(settings).chat,
  "openai-compatible": createOpenAICompatible({ name: "respool", ...settings }),
};
const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => `Rain in ${city}.`,
});
const messages = [];

for (const [turn, content] of prompts.entries()) {
  messages.push({ role: "user", content });
  const result = await (turn % 2 ? streamText : generateText)({
    model: models[provider](name),
    system: "Be brief.",
    messages,
    tools: { weather },
    stopWhen: stepCountIs(5),
  });
  console.log(await result.text);
  messages.push(...(await result.responseMessages));
}
