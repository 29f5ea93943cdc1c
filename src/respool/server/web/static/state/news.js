import { doWithout, get, sessionPath } from "../lib/api.js";
import { coalesced, pause } from "../lib/tasks.js";

/** @import { Run, Session } from "../lib/types.js" */

/** A run that has begun to wait, or has ended. @typedef {{session: Session, run: Run}} Item */

const POLL_MS = 3000;
const RECENT_SESSIONS = 20;
const RECENT_RUNS = 10;

/** Changes whenever a session's run starts, waits or ends. @param {Session} session */
export const stateOf = (session) => `${session.updated_at} ${session.status} ${session.active_run_id}`;

/**
 * Watches the sessions that were used last. It polls, since a tab that is out of view gives up its event stream.
 * @param {(sessions: Session[], news: Item[]) => void} heard What was so before the page loaded is no news.
 */
export function watchNews(heard) {
  /** @type {Session[] | null} */
  let known = null;

  async function fetchNews() {
    const sessions = known && (await isCurrent(known)) ? known : await latest(RECENT_SESSIONS);
    const before = known ?? sessions;
    const news = await Promise.all(sessions.map((session) => newsOf(session, before)));
    known = sessions;
    heard(sessions, news.flat());
  }
  const look = coalesced(() => fetchNews().catch(doWithout));

  // Chromium slows an interval in a hidden tab to once a minute, and not a timer that follows a request.
  async function poll() {
    while (true) {
      await look();
      await pause(POLL_MS);
    }
  }
  addEventListener("sessionschange", look);
  poll();
}

/** @param {number} limit @returns {Promise<Session[]>} */
async function latest(limit) {
  return (await get("api/sessions", { origin: "native", archived: "any", limit })).data;
}

/**
 * A run that starts or ends brings its session to the top. So only the first and those at work need a look.
 * @param {Session[]} known
 */
async function isCurrent(known) {
  const count = known.findLastIndex((session) => session.active_run_id) + 1 || 1;
  /** @param {Session[]} sessions */
  const digest = (sessions) => sessions.map((session) => `${session.id} ${stateOf(session)}`).join();
  return digest(await latest(count)) === digest(known.slice(0, count));
}

/** @param {Session} session @param {Session[]} known The last answer, newest first. @returns {Promise<Item[]>} */
async function newsOf(session, known) {
  const before = known.find((each) => each.id === session.id);
  if (session.status === "running" || (before && stateOf(before) === stateOf(session))) return [];
  if (session.status === "waiting") {
    const run = await get(`api/runs/${session.active_run_id}`);
    return run.pending_approvals.length ? [{ session, run }] : [];
  }
  if (session.status === "queued" && !session.held) return [];
  /** @type {Run[]} */
  const runs = (await get(`${sessionPath(session.id)}/runs`, { limit: RECENT_RUNS })).data;
  const run = runs.find((each) => each.finished_at && each.reason !== "withdrawn");
  // Whoever stopped a run knows of it, and an agent in its own terminal speaks for itself.
  if (!run?.finished_at || run.status === "stopped" || run.recorded) return [];
  // A new title changes a session too. Times are whole seconds.
  const hasJustEnded = before
    ? before.active_run_id !== null || run.finished_at > before.updated_at
    : run.finished_at >= (known[0]?.updated_at ?? 0);
  return hasJustEnded ? [{ session, run }] : [];
}
