// What became of each of a schedule's times.

import { get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { inWords } from "../../lib/errors.js";
import { capitalised, moment } from "../../lib/format.js";
import { sessionLink } from "../../lib/places.js";
import { Button } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { loadInto } from "../common/states.js";
import { nameOf, schedulePath } from "./schedule.js";

/** @import { Firing, Schedule } from "./schedule.js" */

/** Those that need other words than their own, or a tone. @type {Record<string, [string, import("../access/cards.js").Tone]>} */
const OUTCOMES = {
  declined: ["The check said no", ""],
  failed: ["Failed", "danger"],
  held: ["On hold", "warning"],
  interrupted: ["Interrupted", "warning"],
  waiting: ["Needs approval", "warning"],
};

/** @param {Firing} firing */
const badgeOf = ({ outcome }) => OUTCOMES[outcome] ?? [capitalised(outcome), ""];

/** @param {Firing} firing */
const detailOf = ({ detail, code }) => detail && inWords({ message: detail, code });

/** @param {Firing} firing */
export const outcomeOf = (firing) => [`${badgeOf(firing)[0]}.`, detailOf(firing)].filter(Boolean).join(" ");

/** @param {Firing} firing */
export function FiringLine(firing, { hasDetail = true } = {}) {
  const [label, tone] = badgeOf(firing);
  const time = moment(firing.due_at);
  return h(
    "div",
    { class: "firing" },
    h("span", {}, firing.manual ? `${time}, on request` : time),
    h("span", { class: `badge ${tone}` }, label),
    firing.session_id && h("a", { href: sessionLink(firing.session_id) }, "Open the session"),
    hasDetail && firing.detail && h("small", {}, detailOf(firing)),
  );
}

/** @param {Schedule} schedule */
export function openFirings(schedule) {
  const body = h("div");
  /** @param {number} [after] @returns {Promise<{data: Firing[], has_more: boolean}>} */
  const fetchPage = (after) => get(`${schedulePath(schedule.id)}/firings`, { after });

  async function load() {
    let page = await fetchPage();
    if (!page.data.length) return h("p", { class: "hint" }, "It has not fired yet.");
    const rows = () => page.data.map((firing) => h("li", { tabindex: -1 }, FiringLine(firing)));
    const list = fill(h("ol", { class: "firings" }), rows());
    const older = Button("Show older", showOlder, { kind: "small" });

    async function showOlder() {
      page = await fetchPage(page.data.at(-1)?.id);
      const added = rows();
      list.append(...added);
      added[0]?.focus();
      older.hidden = !page.has_more;
    }
    return [list, page.has_more && older];
  }

  const refresh = Button("Refresh", () => loadInto(body, load));
  openDialog(`Firings of ${nameOf(schedule)}`, loadInto(body, load), { extras: refresh });
}
