// What Respool needs of Pi and its RPC mode lacks: a gate before each tool, a fork at any entry, and
// instructions that add to the user's own.

import { createEditToolDefinition, createWriteToolDefinition } from "@earendil-works/pi-coding-agent";

const WRITERS = { write: createWriteToolDefinition, edit: createEditToolDefinition };

export default function (pi) {
  let instructions = "";

  // Pi would ask about all of a step's calls before it starts any, so an allowed write would wait, unchecked, for
  // the other answers. A tool that the user has replaced or turned off is left as it is.
  pi.on("session_start", (_event, ctx) => {
    const active = pi.getActiveTools();
    for (const { name, sourceInfo } of pi.getAllTools()) {
      if (Object.hasOwn(WRITERS, name) && sourceInfo?.source === "builtin" && active.includes(name))
        pi.registerTool({ ...WRITERS[name](ctx.cwd), executionMode: "sequential" });
    }
  });

  pi.on("tool_call", async (event, ctx) => {
    const call = JSON.stringify({ id: event.toolCallId, name: event.toolName, input: event.input });
    const answer = JSON.parse((await ctx.ui.input("respool:approve", call)) ?? "{}");
    return answer.allow ? undefined : { block: true, reason: answer.reason };
  });

  pi.on("before_agent_start", (event) =>
    instructions ? { systemPrompt: `${event.systemPrompt}\n\n${instructions}` } : undefined,
  );

  pi.registerCommand("respool-instruct", {
    handler: async (json) => {
      instructions = JSON.parse(json);
    },
  });

  // A dialog that is cancelled takes no reason. This reaches the model before its next step.
  pi.registerCommand("respool-tell", {
    handler: async (json) => {
      pi.sendMessage({ customType: "respool", content: JSON.parse(json), display: true }, { deliverAs: "steer" });
    },
  });

  pi.registerCommand("respool-fork", {
    handler: async (entryId, ctx) => {
      await ctx.fork(entryId, { position: "at" });
    },
  });
}
