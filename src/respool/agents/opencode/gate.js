// An OpenCode plugin that holds every tool call until Respool answers, over the server's standard streams.
// OpenCode's own permissions would not do: any agent's config can lift them, and some calls never ask.
import { createInterface } from "node:readline";

const waiting = new Map();
const agents = new Map();
let count = 0;

const say = (type, properties) => process.stdout.write(`\n${JSON.stringify({ type, properties })}\n`);

createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, refusal } = JSON.parse(line);
  waiting.get(id)?.(refusal);
  waiting.delete(id);
});

export default async ({ directory, worktree }) => {
  let config = {};
  say("gate.ready", {});
  return {
    // This holds only what the user wrote, without OpenCode's defaults.
    config: async (given) => {
      config = given;
    },
    "chat.params": async ({ sessionID, agent }) => {
      agents.set(sessionID, agent);
    },
    "tool.execute.before": async (call, { args }) => {
      const id = `gate_${++count}`;
      const permissions = [config.permission, config.agent?.[agents.get(call.sessionID)]?.permission];
      const refusal = await new Promise((resolve) => {
        waiting.set(id, resolve);
        say("gate.asked", { ...call, id, args, permissions, directory, worktree });
      });
      if (refusal) throw new Error(refusal);
    },
    // What Respool set for the server is not for the commands that it runs.
    "shell.env": async (_, { env }) => {
      Object.assign(env, { OPENCODE_SERVER_PASSWORD: "", OPENCODE_CONFIG_CONTENT: "" });
    },
  };
};
