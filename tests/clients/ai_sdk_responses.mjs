// Two turns of Vercel's AI SDK, each with the same words and two tool steps.
// Arguments: who keeps the history (conversation, chain, client, or two joined by +), and stream or generate.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [keeper, mode] = process.argv.slice(2);
const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => `Rain in ${city}.`,
});
const openai = keeper.startsWith("conversation") ? { conversation: process.env.CONVERSATION } : {};
let messages = [];
let answer;

for (let turn = 0; turn < 2; turn++) {
  messages.push({ role: "user", content: "What is the weather?" });
  const result = await (mode === "stream" ? streamText : generateText)({
    model: createOpenAI().responses("scripted"),
    system: "Be brief.",
    messages,
    tools: { weather },
    stopWhen: stepCountIs(5),
    maxRetries: 0,
    providerOptions: { openai },
  });
  answer = await result.text;
  const isResent = keeper.endsWith("client");
  messages = isResent ? [...messages, ...(await result.responseMessages)] : [];
  if (keeper.startsWith("chain")) openai.previousResponseId = (await result.response).id;
}
console.log(answer);
