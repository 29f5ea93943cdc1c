import { post } from "../../lib/api.js";
import { h, redrawing } from "../../lib/dom.js";
import { Button, IconButton } from "../common/button.js";

/** @import { Run } from "../../lib/types.js" */

/** What was sent, and is not in the history yet. @param {import("../../state/live-session.js").LiveSession} live */
export function Queue(live) {
  const element = h("ul", { class: "queue", "aria-label": "Waiting messages" });
  const redraw = redrawing(element);

  /** @param {Run} run @param {string} control */
  const tell = (run, control) => post(`api/runs/${run.id}/${control}`).then(live.refresh);

  /** @param {Run} run @param {number} place */
  function rows(run, place) {
    const isQueued = run.status === "queued";
    return run.pending_input.map((text) =>
      h(
        "li",
        {},
        h("span", { class: "badge" }, run.held ? "On hold" : isQueued ? "Queued" : "Steering"),
        h("span", { class: "queue-text", title: text.slice(0, 2000) }, text.slice(0, 300) || "An image"),
        run.held && !place && Button("Send now", () => tell(run, "resume"), { kind: "small" }),
        isQueued && IconButton("close", "Withdraw", () => tell(run, "stop"), "quiet small"),
      ),
    );
  }

  function update() {
    const state = live.runs.map((run) => [run.id, run.status === "queued", run.held, run.pending_input]);
    redraw(state, () => live.runs.flatMap(rows));
  }
  return { element, update };
}
