/** @import { Call, Entry } from "../lib/types.js" */

/** @typedef {{id: string, runId: string | null, entries: Entry[], prompt?: Entry}} Turn */

/** Ids rise along a path. @param {string | null | undefined} id */
export const entryNumber = (id) => Number(id?.slice(1) ?? 0);

/** @param {Entry} entry */
export const isPrompt = (entry) => entry.kind === "user" && entry.role === "user";

/**
 * A turn is one run. Where entries have no run, each message from the user starts one.
 * @param {Entry[]} entries
 */
export function turnsOf(entries) {
  /** @type {Turn[]} */
  const turns = [];
  for (const entry of entries) {
    let turn = turns.at(-1);
    if (!turn || turn.runId !== entry.run_id || (!entry.run_id && isPrompt(entry))) {
      turns.push((turn = { id: entry.id, runId: entry.run_id, entries: [] }));
    }
    turn.entries.push(entry);
    if (isPrompt(entry)) turn.prompt ??= entry;
  }
  return turns;
}

/** The entry whose landmark tells about the whole turn. @param {Turn} turn */
export const anchorOf = (turn) => turn.prompt?.id ?? turn.id;

/**
 * Each call's result. In a chain of Responses it comes in the next run, and call ids may repeat.
 * @param {Entry[]} entries
 */
export function resultsOf(entries) {
  /** @type {Map<string | undefined, Call>} */
  const open = new Map();
  /** @type {Map<Call, Entry>} */
  const results = new Map();
  for (const entry of entries) {
    for (const call of entry.calls ?? []) open.set(call.call_id, call);
    const call = open.get(entry.call_id);
    if (call) results.set(call, entry);
    open.delete(entry.call_id);
  }
  return results;
}
