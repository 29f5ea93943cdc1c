// What Respool needs of Pi and its RPC mode lacks: a gate before each tool, a fork at any entry, and
// instructions that add to the user's own.

export default function (pi) {
  let instructions = "";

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

  pi.registerCommand("respool-fork", {
    handler: async (entryId, ctx) => {
      await ctx.fork(entryId, { position: "at" });
    },
  });
}
