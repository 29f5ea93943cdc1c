// OpenCode's plugin. It follows bridge.js in one file.
import { homedir } from "node:os";
import { join, resolve } from "node:path";

function databaseFile() {
  const folder = join(process.env.XDG_DATA_HOME || join(homedir(), ".local/share"), "opencode");
  return resolve(folder, process.env.OPENCODE_DB || "opencode.db");
}

export default async ({ client, directory }) => {
  if (IS_DRIVEN) return {};
  const children = new Map(); // by session: whether it is a child agent's
  const turns = new Map(); // by session, while it has a turn
  const reverts = new Map(); // by session: the message that /undo went back to
  const recorded = new Set();

  // OpenCode does not wait for its listeners, so a stop could otherwise be overtaken by the next prompt.
  let last = Promise.resolve();
  function send(session, event, fields = {}) {
    recorded.add(session);
    last = last.then(() => hook({ event, session, file: databaseFile(), cwd: directory, ...fields }));
    return last;
  }

  async function isChild(id) {
    if (!children.has(id)) {
      const found = await client.session.get({ path: { id } }).catch(() => ({}));
      children.set(id, Boolean(found.data?.parentID));
    }
    return children.get(id);
  }

  function stop(session) {
    const turn = turns.get(session);
    if (turns.delete(session)) send(session, "stop", { is_interrupted: turn.isInterrupted });
  }

  const listeners = {
    "session.created": ({ info }) => {
      children.set(info.id, Boolean(info.parentID));
      if (!info.parentID) send(info.id, "start");
    },
    "session.updated": ({ info }) => {
      if (info.parentID || reverts.get(info.id) === info.revert?.messageID) return;
      reverts.set(info.id, info.revert?.messageID);
      if (!turns.has(info.id)) send(info.id, "note");
    },
    "session.compacted": async ({ sessionID }) => {
      if (!(await isChild(sessionID))) send(sessionID, "note");
    },
    "session.error": ({ sessionID, error }) => {
      if (turns.has(sessionID)) turns.get(sessionID).isInterrupted = error?.name === "MessageAbortedError";
    },
    "session.idle": ({ sessionID }) => stop(sessionID),
  };

  return {
    event: async ({ event }) => listeners[event.type]?.(event.properties),

    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (await isChild(sessionID)) return;
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const answer = await send(sessionID, "prompt", { prompt: typed.map((part) => part.text).join("\n") });
      turns.set(sessionID, { isInterrupted: false });
      const text = contextIn(answer);
      if (!text) return;
      // Parts are read in the order of their ids.
      const id = `${parts.at(-1)?.id ?? `prt_${message.id}`}r`;
      parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },

    config: async (config) => {
      config.command = { [UNDO]: { template: UNDO, description: UNDO_DESCRIPTION }, ...config.command };
    },

    // Only an error keeps a command from becoming a turn of the model.
    "command.execute.before": async ({ command, sessionID }) => {
      if (command !== UNDO) return;
      const message = outcomeIn(await send(sessionID, "undo"));
      await client.tui.showToast({ body: { title: "Respool", message, variant: "info", duration: 15_000 } });
      throw new Error(message);
    },

    dispose: async () => {
      for (const session of [...turns.keys()]) stop(session);
      for (const session of [...recorded]) send(session, "end");
      await last;
    },
  };
};
