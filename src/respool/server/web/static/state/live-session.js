import { ApiError, doWithout, familyPath, get, post, sessionPath, url } from "../lib/api.js";
import { readEvents } from "../lib/events.js";
import { sessionsChanged } from "../lib/places.js";
import { coalesced, inView, pause } from "../lib/tasks.js";
import { Progress } from "./progress.js";
import { Transcript, prepareAnswers } from "./transcript.js";

/** @import { Context, Family, Outcome, Run, Scope, Session, SessionEvent } from "../lib/types.js" */

const RETRY_MS = [250, 500, 1000, 2000, 4000];

/** One session, kept current: a page of entries, and then every event behind that page's cursor, once. */
export class LiveSession {
  /** @type {Session | null} */ session = null;
  /** @type {Run[]} The run in progress, and then the queued ones. */ runs = [];
  /** @type {Run | null} The newest run, while there is none of those. */ lastRun = null;
  /** @type {(Outcome & {id: string}) | null} How the last run ended. */ ending = null;
  /** @type {{text: string, reasoning: string} | null} What the model is writing. */ draft = null;
  /** @type {{checkpointId: string, scope: Scope, changedFiles: number} | null} The way back from a rewind. */ undo =
    null;
  /** @type {Context | null} Without its messages. */ context = null;
  /** @type {{id: number, command: string}[]} */ processes = [];
  /** @type {Family | null} */ family = null;
  /** @type {string[]} The ids of the pinned entries. */ pins = [];
  /** @type {unknown} Why the session cannot be shown. */ failure = null;
  progress = new Progress();
  isOffline = false;
  /** Whether what the user sends next is only to be planned. */ wantsPlan = false;
  /** Rises when checkpoints or the context may have changed. */ revision = 0;

  /** @type {number | null} Null until the entries are loaded, and again after a rewind. */ #cursor = null;
  /** @type {string | null} A Response that was running at the load, so that we may lack its first entries. */
  #joinedLate = null;
  #connection = new AbortController();
  #signal;
  #changed;

  /** @param {string} id @param {AbortSignal} signal @param {() => void} changed */
  constructor(id, signal, changed) {
    this.id = id;
    this.path = sessionPath(id);
    this.transcript = new Transcript(id);
    this.#signal = signal;
    this.#changed = () => signal.aborted || changed();
    // A browser allows six connections to a server, so a tab that is out of view gives up its own.
    document.addEventListener("visibilitychange", () => document.hidden && this.#connection.abort(), {
      signal,
    });
    addEventListener("sessionsdelete", this.measure, { signal });
    this.#follow();
  }

  get activeRun() {
    return this.runs.find((run) => run.id === this.session?.active_run_id);
  }

  /** The run whose answer is a plan that has not been accepted. */
  get openPlan() {
    const run = this.lastRun;
    if (run?.id !== this.ending?.id) return null; // its answer is not on the page yet
    return run?.planning && run.status === "completed" && !run.reason && !run.rolled_back ? run : null;
  }

  get #takesResponses() {
    return this.session?.origin !== "native";
  }

  /** @param {number} [limit] */
  async loadOlder(limit) {
    await this.transcript.loadOlder(limit);
    this.#changed();
    if (this.#takesResponses) this.refresh();
  }

  async stop() {
    if (this.activeRun) await post(`api/runs/${this.activeRun.id}/stop`);
    await this.refresh();
  }

  dismissUndo() {
    this.undo = null;
    this.#changed();
  }

  /** Fetches what events only hint at. If that fails, the next connection does it. */
  refresh = coalesced(async (isStale) => {
    const state = await this.#fetchState().catch(doWithout);
    if (state && !isStale()) [this.session, this.runs, this.lastRun] = state;
    await Promise.all([
      this.transcript.updateLandmarks().catch(doWithout),
      this.#takesResponses && this.transcript.loadUnfinished().catch(doWithout),
    ]);
    this.#changed();
  });

  measure = coalesced(async () => {
    const [context, processes, family, pins] = await Promise.all([
      get(`${this.path}/context`, { messages: false }).catch(doWithout),
      get(`${this.path}/processes`).catch(doWithout),
      get(familyPath(this.id)).catch(doWithout),
      get(`${this.path}/pins`).catch(doWithout),
    ]);
    [this.context, this.processes] = [context, processes?.data ?? []];
    this.family = family ?? this.family;
    this.pins = pins?.data.map((/** @type {{entry_id: string}} */ pin) => pin.entry_id) ?? this.pins;
    this.revision++;
    this.#changed();
  });

  /** @returns {Promise<[Session, Run[], Run | null]>} */
  async #fetchState() {
    const session = await get(this.path);
    const ids = [session.active_run_id, ...session.queued_run_ids].filter(Boolean);
    if (ids.length) return [session, await Promise.all(ids.map((id) => get(`api/runs/${id}`))), null];
    return [session, [], (await get(`${this.path}/runs`, { limit: 1 })).data[0] ?? null];
  }

  async #follow() {
    let failures = 0;
    while (!this.#signal.aborted && !this.failure) {
      this.#connection = new AbortController();
      const signal = AbortSignal.any([this.#signal, this.#connection.signal]);
      try {
        this.#cursor ??= await this.#load();
        await inView();
        await this.#listen(signal, () => (failures = 0));
      } catch (error) {
        if (signal.aborted) continue;
        if (error instanceof ApiError && error.isPassing) this.isOffline = true;
        else this.failure = error;
        this.#changed();
        await pause(RETRY_MS[Math.min(failures++, RETRY_MS.length - 1)]);
      }
    }
  }

  async #load() {
    const transcript = new Transcript(this.id);
    const [cursor, state, latest] = await Promise.all([
      transcript.loadOlder(),
      this.#fetchState(),
      get(`${this.path}/runs`, { limit: 1 }),
    ]);
    if (state[0].origin !== "native") await transcript.loadUnfinished();
    [this.session, this.runs, this.lastRun] = state;
    this.transcript = transcript;
    this.#joinedLate = transcript.unfinished.find((each) => each.status === "running")?.id ?? null;
    this.draft = null;
    this.ending = latest.data.find((/** @type {Run} */ run) => !run.rolled_back) ?? null;
    this.#changed();
    return cursor;
  }

  /** Returns when the entries must be loaded afresh. @param {AbortSignal} signal @param {() => void} connected */
  async #listen(signal, connected) {
    let isFirst = true;
    const path = url(`${this.path}/events`, { after: this.#cursor, progress: true });
    for await (const events of readEvents(path, signal)) {
      if (isFirst) {
        connected();
        this.progress = new Progress();
        isFirst = this.isOffline = false;
        this.refresh();
        this.measure();
      }
      await prepareAnswers(events.flatMap((event) => event.entry ?? []));
      for (const event of events) {
        this.#cursor = event.seq ?? this.#cursor;
        this.#apply(event);
        if (this.#cursor === null) return;
      }
      this.#changed();
    }
  }

  /** @param {SessionEvent} event */
  #apply(event) {
    if (this.progress.apply(event)) return;
    switch (event.type) {
      case "text.delta":
      case "reasoning.delta":
        if (event.first || !this.draft) this.draft = { text: "", reasoning: "" };
        this.draft[event.type === "text.delta" ? "text" : "reasoning"] += event.text;
        return;
      case "entry.added":
        return this.#add(event.entry);
      case "run.started":
        this.ending = this.undo = null;
        break;
      case "run.finished":
        this.#finish(event);
        break;
      case "session.rewound": {
        const wasUndo = event.checkpoint_id === this.undo?.checkpointId && event.scope === this.undo?.scope;
        const { undo_checkpoint_id: checkpointId, scope, changed_files: changedFiles } = event;
        // An agent's own rewind cannot be undone from here, since its terminal would not follow.
        // The start of a resent message's run may be passed over while the entries are loaded again.
        const isFinal = wasUndo || event.has_input || event.by_agent;
        this.undo = isFinal ? null : { checkpointId, scope, changedFiles };
        this.#cursor = null;
        return;
      }
      case "reset":
      case "session.deleted":
        this.#cursor = null;
        return;
      case "session.updated":
        if (event.erased) this.#cursor = null;
        this.measure();
    }
    this.refresh().then(sessionsChanged);
  }

  /** @param {import("../lib/types.js").Entry} entry */
  #add(entry) {
    if (!entry.run_id || entry.run_id !== this.#joinedLate) this.transcript.add(entry);
    if (entry.kind === "assistant") this.draft = null;
    if (entry.kind === "user") this.runs.find((run) => run.id === entry.run_id)?.pending_input.shift();
    if (entry.kind === "user" || entry.kind === "compaction") this.refresh();
    if (entry.kind === "compaction") this.measure();
  }

  /** @param {SessionEvent} event */
  #finish(event) {
    if (event.reason === "withdrawn") return;
    this.draft = null;
    this.progress = new Progress();
    this.ending = {
      id: event.run_id,
      status: event.status,
      reason: event.reason,
      error: event.error,
      warnings: [],
    };
    // A Response that does not complete leaves the history as it was before.
    const isUndone = event.status !== "completed" && this.#takesResponses;
    if (isUndone || event.run_id === this.#joinedLate) this.#cursor = null;
    this.measure();
  }
}
