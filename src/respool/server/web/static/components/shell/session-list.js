import { get } from "../../lib/api.js";
import { Keyed, arrange, h } from "../../lib/dom.js";
import { coalesced } from "../../lib/tasks.js";
import { Button } from "../common/button.js";
import { problem } from "../common/states.js";
import { SessionRow, rowState } from "./session-row.js";

/** @import { Query } from "../../lib/api.js" */
/** @import { Session } from "../../lib/types.js" */

/** @type {Record<string, {label: string, query: Query, none: string}>} */
export const FILTERS = {
  all: {
    label: "All sessions",
    query: {},
    none: "No sessions yet. Those that you start here, in a terminal or through the API appear in this list.",
  },
  busy: { label: "At work", query: { busy: true }, none: "No session is at work." },
  responses: {
    label: "From the Responses API",
    query: { origin: "response" },
    none: "No chain of Responses is stored.",
  },
  user: { label: "Of one end user", query: {}, none: "This end user has no sessions." },
  archived: { label: "Archived", query: { archived: true }, none: "Nothing is archived." },
};

const PAGE = 40;
const MAX_PAGE = 1000;
const POLL_MS = 5000;

/** @param {() => void} drawn */
export function SessionList(drawn) {
  const element = h("div", { class: "session-list" });
  /** @type {Keyed<HTMLElement>} */
  const rows = new Keyed();
  const [pinnedHeading, restHeading] = [h("h2", {}, "Pinned"), h("h2", {}, "Recent")];
  const more = Button("Show more", () => ((wanted += PAGE), refresh()), { kind: "quiet small" });
  let [filter, words, wanted, hasLoaded] = [FILTERS.all, "", PAGE, false];

  /** @type {string | null} */
  let user = null;

  const refresh = coalesced(async (isStale) => {
    // A search covers the archived sessions too, as that of messages does.
    const query = words ? { archived: "any", ...filter.query, user, q: words } : { ...filter.query, user };
    try {
      const [pinned, rest] = await Promise.all([
        fetchSessions({ ...query, pinned: true }, MAX_PAGE),
        fetchSessions({ ...query, pinned: false }, wanted),
      ]);
      if (!isStale()) draw(pinned.sessions, rest.sessions, rest.hasMore);
    } catch (error) {
      if (!hasLoaded) arrange(element, [problem(error, refresh)]); // otherwise, what is known stays
    }
  });

  /** @param {Session[]} pinned @param {Session[]} rest @param {boolean} hasMore */
  function draw(pinned, rest, hasMore) {
    const views = rows.map([...pinned, ...rest], rowState, SessionRow);
    if (pinned.length && rest.length) views.splice(pinned.length, 0, restHeading);
    if (pinned.length) views.unshift(pinnedHeading);
    if (!views.length) views.push(h("p", { class: "hint" }, words ? "No title matches." : filter.none));
    arrange(element, hasMore ? [...views, more] : views);
    hasLoaded = true;
    drawn();
  }

  /** @param {string} filterName @param {string} titleWords @param {string | null} endUser */
  function show(filterName, titleWords, endUser) {
    user = endUser;
    [filter, words, wanted, hasLoaded] = [FILTERS[filterName], titleWords, PAGE, false];
    refresh();
  }

  keepCurrent(refresh);
  refresh();
  return { element, show };
}

/** Calls `refresh` when this page changes a session, and now and then for what others do. @param {() => unknown} refresh */
export function keepCurrent(refresh) {
  const refreshInView = () => document.hidden || refresh();
  addEventListener("sessionschange", refresh);
  document.addEventListener("visibilitychange", refreshInView);
  setInterval(refreshInView, POLL_MS);
}

/** @param {Query} query @param {number} count */
async function fetchSessions(query, count) {
  /** @type {Session[]} */
  const sessions = [];
  let hasMore = true;
  while (hasMore && sessions.length < count) {
    const limit = Math.min(MAX_PAGE, count - sessions.length);
    const page = await get("api/sessions", { ...query, limit, after: sessions.at(-1)?.id });
    sessions.push(...page.data);
    hasMore = page.has_more;
  }
  return { sessions, hasMore };
}
