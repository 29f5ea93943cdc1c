// Pi's extension. It follows bridge.js in one file.
export default function (pi) {
  if (IS_DRIVEN) return;
  let isInTurn = false;

  // With --no-session Pi keeps no conversation, which is also how extensions run their child agents.
  async function send(ctx, event, fields = {}) {
    const file = ctx.sessionManager.getSessionFile();
    if (!file) return {};
    return hook({ event, session: ctx.sessionManager.getSessionId(), file, cwd: ctx.cwd, ...fields });
  }

  for (const [name, event] of [
    ["session_start", "start"],
    ["session_shutdown", "end"],
    ["session_compact", "note"],
    ["session_tree", "note"],
  ]) {
    pi.on(name, async ({ reason }, ctx) => {
      if (reason !== "reload") await send(ctx, event);
    });
  }

  pi.on("before_agent_start", async ({ prompt }, ctx) => {
    isInTurn = true;
    const content = contextIn(await send(ctx, "prompt", { prompt }));
    return content ? { message: { customType: "respool", content, display: false } } : undefined;
  });

  // Another extension can start a turn without a prompt.
  pi.on("agent_start", async (_, ctx) => {
    if (isInTurn) return;
    isInTurn = true;
    const content = contextIn(await send(ctx, "prompt", { prompt: "" }));
    if (content) pi.sendMessage({ customType: "respool", content, display: false });
  });

  pi.on("agent_settled", async ({ aborted }, ctx) => {
    isInTurn = false;
    await send(ctx, "stop", { is_interrupted: Boolean(aborted) });
  });

  pi.registerCommand(UNDO, {
    description: UNDO_DESCRIPTION,
    handler: async (_, ctx) => {
      const outcome = outcomeIn(await send(ctx, "undo"));
      if (ctx.hasUI) ctx.ui.notify(outcome, "info");
      else console.error(outcome);
    },
  });
}
