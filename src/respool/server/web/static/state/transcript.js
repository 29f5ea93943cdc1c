import { get, sessionPath } from "../lib/api.js";
import { prepare } from "../lib/markdown.js";
import { anchorOf, entryNumber, resultsOf, turnsOf } from "./turns.js";

/** @import { Call, Entry, Landmark, Outcome } from "../lib/types.js" */

/**
 * A Response that is running, or that ended without completing. It goes on from the entry `after_id`.
 * @typedef {Outcome & {id: string, after_id: string | null, question: string | null, answer: string}} UnfinishedResponse
 */

const LANDMARKS_AT_ONCE = 100;

/** @param {Entry} entry */
const isEdit = (entry) => entry.kind === "compaction" || entry.kind === "mask";

/** @param {Entry[]} entries */
export const prepareAnswers = (entries) =>
  prepare(entries.filter((e) => e.kind === "assistant").map((e) => e.text));

/** The end of a session's history, as far back as it has been loaded. */
export class Transcript {
  /** @type {Entry[]} */ entries = [];
  /** @type {import("./turns.js").Turn[]} */ turns = [];
  /** @type {Map<Call, Entry>} */ results = new Map();
  /** @type {Set<Entry>} */ paired = new Set();
  /** @type {Map<string, Landmark>} */ landmarks = new Map();
  /** Rises when landmarks have been loaded. */ landmarksVersion = 0;
  /** @type {UnfinishedResponse[]} */ unfinished = [];
  hasMore = false;
  #sessionId;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#sessionId = sessionId;
  }

  /**
   * Loads the page before what is here. Returns the event that it is current to.
   * @param {number} [limit]
   * @returns {Promise<number>}
   */
  async loadOlder(limit) {
    const before = this.entries[0]?.id;
    const page = await get(`${sessionPath(this.#sessionId)}/entries`, { before, limit });
    await Promise.all([prepareAnswers(page.data), this.#loadLandmarks(turnsOf(page.data))]);
    if (before === this.entries[0]?.id) {
      this.hasMore = page.has_more;
      this.#set([...page.data, ...this.entries]);
    }
    return page.cursor;
  }

  /** @param {Entry} entry */
  add(entry) {
    if (entryNumber(entry.id) > entryNumber(this.entries.at(-1)?.id)) this.#set([...this.entries, entry]);
  }

  async loadUnfinished() {
    const from_entry = this.hasMore ? entryNumber(this.entries[0].id) : 0;
    const path = `web/sessions/${encodeURIComponent(this.#sessionId)}/unfinished`;
    /** @type {UnfinishedResponse[]} */
    const found = await get(path, { from_entry });
    await prepare(found.map((response) => response.answer));
    this.unfinished = found;
  }

  /**
   * The unfinished Responses that come right behind a turn, or with null, before all turns.
   * @param {import("./turns.js").Turn | null} turn
   */
  unfinishedAfter(turn) {
    return this.unfinished.filter((response) => {
      // A compaction that it made stays in the history. Its messages are there only while we watch them arrive.
      const own = this.turns.find((each) => each.runId === response.id);
      if (own) return own === turn && own.entries.every(isEdit);
      return turn ? turn.entries.some((entry) => entry.id === response.after_id) : !response.after_id;
    });
  }

  /** Loads the landmarks that are missing, or that were loaded before their run had ended. */
  async updateLandmarks() {
    /** @param {string} id */
    const isSettled = (id) => {
      const landmark = this.landmarks.get(id);
      return landmark && !["running", "waiting"].includes(landmark.outcome?.status ?? "");
    };
    await this.#loadLandmarks(this.turns.filter((turn) => !marked(turn).every(isSettled)));
  }

  /** @param {import("./turns.js").Turn[]} turns */
  async #loadLandmarks(turns) {
    const ids = turns.flatMap(marked);
    while (ids.length) {
      const entry = ids.splice(0, LANDMARKS_AT_ONCE);
      const found = await get(`web/sessions/${encodeURIComponent(this.#sessionId)}/landmarks`, { entry });
      for (const id of entry) this.landmarks.set(id, found[id]);
      this.landmarksVersion++;
    }
  }

  /** @param {Entry[]} entries */
  #set(entries) {
    this.entries = entries;
    this.turns = turnsOf(entries);
    this.results = resultsOf(entries);
    this.paired = new Set(this.results.values());
  }
}

/** @param {import("./turns.js").Turn} turn */
function marked(turn) {
  return [
    anchorOf(turn),
    ...turn.entries.filter((entry) => entry.kind === "compaction").map((entry) => entry.id),
  ];
}
