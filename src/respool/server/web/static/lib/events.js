import { request, unreachable } from "./api.js";

// The server sends something every 15 seconds. `EventSource` hides that, so it cannot notice a dead connection.
const SILENCE_MS = 40_000;

/**
 * Batches of a session's events, as they arrive. The first comes at once, and may be empty.
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<import("./types.js").SessionEvent[]>}
 */
export async function* readEvents(path, signal) {
  const hangUp = new AbortController();
  const watch = () => setTimeout(() => hangUp.abort(), SILENCE_MS);
  let watchdog = watch();
  try {
    const response = await request(path, {
      signal: AbortSignal.any([signal, hangUp.signal]),
      cache: "no-store",
    });
    const reader = (response.body ?? unreachable()).pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    while (true) {
      const { value, done } = await reader.read().catch(unreachable);
      if (done) unreachable();
      clearTimeout(watchdog);
      watchdog = watch();
      const frames = (unfinished + value).split("\n\n");
      unfinished = frames.pop() ?? "";
      yield frames.flatMap(parse);
    }
  } finally {
    clearTimeout(watchdog);
    hangUp.abort();
  }
}

/** @param {string} frame */
function parse(frame) {
  const [, id, data] = /^(?:id: (\d+)\n)?data: (.*)$/s.exec(frame) ?? [];
  return data ? [{ ...JSON.parse(data), seq: id ? Number(id) : undefined }] : [];
}
