import { get } from "../../lib/api.js";
import { Keyed, arrange, h } from "../../lib/dom.js";
import { titleOf } from "../../lib/format.js";
import { sessionLink } from "../../lib/places.js";
import { coalesced } from "../../lib/tasks.js";
import { Button } from "../common/button.js";
import { problem, spinner } from "../common/states.js";
import { marked } from "./marks.js";
import { keepCurrent } from "./session-list.js";
import { showDrawer } from "./top-bar.js";

/**
 * @typedef {object} Hit
 * @property {string} session_id
 * @property {string} entry_id
 * @property {string | null} title
 * @property {string} snippet
 * @property {[start: number, end: number][]} marks In code points.
 */

// The list is narrow, so the text around the matches is kept short.
const LEAD_CHARACTERS = 30;

/** The messages that match a search. They are looked up again whenever the sessions may have changed. */
export function SearchHits() {
  const element = h("div", { class: "session-list" });
  /** @type {Keyed<HTMLElement>} */
  const rows = new Keyed();
  const heading = h("h2", {}, "In messages");
  const more = Button("Show more", () => ((pages += 1), refresh()), { kind: "quiet small" });
  /** @type {{q: string, user: string | null}} */
  let query = { q: "", user: null };
  let [pages, hasLoaded] = [1, false];

  const refresh = coalesced(async () => {
    const asked = query;
    if (!asked.q) return;
    try {
      const { hits, hasMore } = await fetchHits(asked, pages);
      if (asked === query) draw(hits, hasMore);
    } catch (error) {
      if (asked === query && !hasLoaded) arrange(element, [problem(error, refresh)]);
    }
  });

  /** @param {Hit[]} hits @param {boolean} hasMore */
  function draw(hits, hasMore) {
    const views = rows.map(hits, (hit) => JSON.stringify(hit), row);
    if (hasMore) views.push(more);
    if (!views.length) views.push(h("p", { class: "hint" }, "No message has all of these words."));
    arrange(element, [heading, ...views]);
    hasLoaded = true;
  }

  /** @param {string} q @param {string | null} user */
  function show(q, user) {
    [query, pages, hasLoaded] = [{ q, user }, 1, false];
    if (!q) arrange(element, []);
    else if (!element.firstChild) arrange(element, [h("div", { class: "loading" }, spinner())]);
    refresh();
  }

  keepCurrent(refresh);
  return { element, show };
}

/** @param {import("../../lib/api.js").Query} query @param {number} pages */
async function fetchHits(query, pages) {
  /** @type {Hit[]} */
  const hits = [];
  let before = null;
  for (let count = 0; count < pages; count++) {
    const page = await get("api/search", { ...query, before });
    hits.push(...page.data);
    before = page.next_before;
    if (!before) break;
  }
  return { hits, hasMore: Boolean(before) };
}

/** @param {Hit} hit */
function row(hit) {
  const link = h(
    "a",
    { href: sessionLink(hit.session_id, hit.entry_id), onclick: () => showDrawer(false) },
    h("span", { class: "row-title" }, titleOf(hit)),
    h("small", { class: "snippet" }, marked(hit.snippet, hit.marks, LEAD_CHARACTERS)),
  );
  return h("div", { class: "session-row" }, link);
}
