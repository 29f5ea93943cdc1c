import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { titleOf } from "../../lib/format.js";
import { sessionLink } from "../../lib/places.js";
import { Button } from "../common/button.js";
import { loadInto } from "../common/states.js";

/** @typedef {{session_id: string, entry_id: string, title: string | null, snippet: string}} Hit */

export function SearchHits() {
  const element = h("div", { class: "session-list" });

  /** @param {string} words */
  function show(words) {
    const hasWord = /[\p{L}\p{N}]/u.test(words);
    loadInto(element, async () => hasWord && [h("h2", {}, "In messages"), ...(await page(words))]);
  }
  return { element, show };
}

/** @param {string} q @param {string} [before] @returns {Promise<HTMLElement[]>} */
async function page(q, before) {
  const found = await get("api/search", { q, before });
  const rows = found.data.map(row);
  if (found.has_more) {
    rows.push(
      Button("Show more", async (more) => more.replaceWith(...(await page(q, found.next_before))), {
        kind: "quiet small",
      }),
    );
  }
  return rows.length || before ? rows : [h("p", { class: "hint" }, "No message has all of these words.")];
}

/** @param {Hit} hit */
function row(hit) {
  const link = h(
    "a",
    { href: sessionLink(hit.session_id, hit.entry_id) },
    h("span", { class: "row-title" }, titleOf(hit)),
    h("small", { class: "snippet" }, hit.snippet),
  );
  return h("div", { class: "session-row" }, link);
}
