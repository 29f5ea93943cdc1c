// Says that a run waits or has ended while nobody looks at its session: in the tab's title, and by a notification.

import { titleOf } from "../../lib/format.js";
import { notifyOnce } from "../../lib/notifications.js";
import { currentPlace, go, sessionLink } from "../../lib/places.js";
import { stateOf, watchNews } from "../../state/news.js";
import { markTab } from "./top-bar.js";

/** @import { Run, Session } from "../../lib/types.js" */
/** @import { Item } from "../../state/news.js" */

// The tabs share the state in which each session was last looked at.
const SEEN_KEY = "respool.seen";
const MAX_SEEN = 100;
// The tab that shows a session gets this long to say so.
const GRACE_MS = 1000;
const MAX_BODY = 200;

export function callForAttention() {
  /** @type {Map<string, Item & {outdated: AbortController}>} By session. */
  const unseen = new Map();
  /** @type {Map<string, Session>} */
  let sessions = new Map();

  /** @param {Session[]} recent @param {Item[]} news */
  function heard(recent, news) {
    sessions = new Map(recent.map((session) => [session.id, session]));
    for (const item of news.filter((each) => eventOf(each) !== eventOf(unseen.get(each.session.id)))) {
      const outdated = new AbortController();
      drop(item.session.id);
      unseen.set(item.session.id, { ...item, outdated });
      setTimeout(() => announce(item, outdated.signal), GRACE_MS);
    }
    update();
  }

  /** @param {Item} item @param {AbortSignal} outdated */
  function announce(item, outdated) {
    update();
    if (outdated.aborted) return;
    const { session, run } = item;
    const content = { title: titleOf(session), body: inBrief(run), tag: session.id };
    notifyOnce(`${eventOf(item)}`, content, () => go(sessionLink(session.id)), outdated);
  }

  function update() {
    const shown = sessions.get(sessionInView());
    if (shown) noteSeen(shown);
    const seen = seenStates();
    for (const [id, { run }] of unseen) {
      const now = sessions.get(id);
      const hasMovedOn =
        now?.active_run_id !== (run.finished_at ? null : run.id) || now?.status === "running";
      if (!now || hasMovedOn || seen.get(id) === stateOf(now)) drop(id);
    }
    markTab(unseen.size);
  }

  /** @param {string} id */
  function drop(id) {
    unseen.get(id)?.outdated.abort();
    unseen.delete(id);
  }

  for (const type of ["focus", "hashchange", "storage"]) addEventListener(type, update);
  document.addEventListener("visibilitychange", update);
  watchNews(heard);
}

function sessionInView() {
  const { page, sessionId } = currentPlace();
  return page === "sessions" && !document.hidden && document.hasFocus() ? sessionId : "";
}

/** @returns {Map<string, string>} */
const seenStates = () => new Map(JSON.parse(localStorage.getItem(SEEN_KEY) ?? "[]"));

/** @param {Session} session */
function noteSeen(session) {
  const seen = seenStates();
  if (seen.get(session.id) === stateOf(session)) return;
  seen.delete(session.id);
  seen.set(session.id, stateOf(session));
  localStorage.setItem(SEEN_KEY, JSON.stringify([...seen].slice(-MAX_SEEN)));
}

/** The same in every tab. @param {Item} [item] */
const eventOf = (item) => item && `${item.run.id} ${item.run.pending_approvals[0]?.call_id ?? "ended"}`;

/** @param {Run} run */
function inBrief(run) {
  const [asked] = run.pending_approvals;
  let text = `Done. ${run.output_text}`;
  if (asked) text = `Needs you: ${asked.command ?? asked.text ?? asked.name}`;
  else if (run.status === "failed") text = "The run failed.";
  else if (run.status !== "completed" || run.reason) text = "The run was cut short.";
  const line = text.replace(/[\s\p{Cc}\p{Bidi_Control}]+/gu, " ").trim();
  return line.length > MAX_BODY ? `${[...line].slice(0, MAX_BODY - 1).join("")}…` : line;
}
