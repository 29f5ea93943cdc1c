// A session's forks in worktrees, kept current. A browser allows six connections, so this polls and opens no streams.

import { ApiError, familyPath, get, sessionPath } from "../lib/api.js";
import { coalesced } from "../lib/tasks.js";

/** @import { Run, Session, Usage, WorktreeFork } from "../lib/types.js" */

/**
 * @typedef {WorktreeFork & {session: Session, runs: Run[], usage: Usage}} Attempt Its runs come newest first.
 * @typedef {{parent: Session, attempts: Attempt[]}} Comparison
 */

const [BUSY_POLL_MS, IDLE_POLL_MS] = [1000, 5000];
const MOST_RUNS = 200;

/**
 * Returns a function that looks again at once.
 * @param {string} parentId
 * @param {AbortSignal} signal
 * @param {(comparison: Comparison) => void} show
 * @param {(error: ApiError) => void} fail
 */
export function watchComparison(parentId, signal, show, fail) {
  let timer = 0;
  const refresh = coalesced(async () => {
    clearTimeout(timer);
    if (signal.aborted) return;
    let isBusy = false;
    try {
      const comparison = await load(parentId);
      isBusy = comparison.attempts.some((each) => each.session.status !== "idle");
      if (!signal.aborted) show(comparison);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (!signal.aborted) fail(error);
    }
    timer = setTimeout(refreshInView, isBusy ? BUSY_POLL_MS : IDLE_POLL_MS);
  });
  const refreshInView = () => document.hidden || refresh();
  document.addEventListener("visibilitychange", refreshInView, { signal });
  addEventListener("sessionschange", refresh, { signal });
  refresh();
  return refresh;
}

/** @param {string} parentId @returns {Promise<Comparison>} */
async function load(parentId) {
  const [parent, family] = await Promise.all([get(sessionPath(parentId)), get(familyPath(parentId))]);
  return { parent, attempts: await Promise.all(family.forks.map(loadAttempt)) };
}

/** @param {WorktreeFork} fork @returns {Promise<Attempt>} */
async function loadAttempt(fork) {
  // One after the other, so that a run which has ended is never shown without its cost.
  const session = await get(sessionPath(fork.id));
  const runs = await get(`${sessionPath(fork.id)}/runs`, { limit: MOST_RUNS });
  const usage = await get("api/usage", { session: fork.id });
  return { ...fork, session, runs: runs.data, usage: usage.total };
}
