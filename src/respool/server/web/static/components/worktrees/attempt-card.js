import { get, post } from "../../lib/api.js";
import { h, redrawing } from "../../lib/dom.js";
import { agentName, capitalised, counted, dollars, duration, titleOf, unmasked } from "../../lib/format.js";
import { sessionLink } from "../../lib/places.js";
import { Button } from "../common/button.js";
import { FileChanges } from "../common/file-changes.js";
import { Markdown } from "../common/markdown.js";
import { loadInto } from "../common/states.js";
import { ApprovalCard } from "../conversation/approval-card.js";
import { ending } from "../conversation/turn-end.js";
import { openMerge } from "./merge-dialog.js";

/** @import { Run, Session, Usage } from "../../lib/types.js" */
/** @import { Attempt } from "../../state/comparison.js" */

/** @type {Record<string, string>} */
const STATUSES = { running: "Working", waiting: "Needs you", completed: "Done" };

/** One fork in a comparison: how it stands, what it said and what it changed. @param {() => Promise<void>} refresh */
export function AttemptCard(refresh) {
  const head = h("header", {});
  const figures = h("dl", { class: "attempt-figures" });
  const buttons = h("div", { class: "buttons" });
  const asked = h("div", { class: "attempt-asked" });
  const answer = h("div", { class: "attempt-answer stack" });
  const changes = h("div", { class: "stack" });
  const element = h("section", { class: "card attempt" }, head, figures, buttons, asked, answer, changes);
  const [redrawHead, redrawFigures, redrawButtons] = [head, figures, buttons].map(redrawing);
  const [redrawAsked, redrawAnswer] = [asked, answer].map(redrawing);
  let diffed = "";

  /** @param {Attempt} attempt @param {Session} parent */
  function update(attempt, parent) {
    const { session, runs, usage, merged } = attempt;
    const run =
      runs.find((each) => each.id === session.active_run_id) ?? runs.find((each) => !each.rolled_back);
    const activeId = session.active_run_id;
    element.ariaLabel = agentName(session.agent);
    redrawHead([session.title, run?.status, merged], () => heading(session, run, merged));
    const values = { Time: timeOf(runs), Cost: costOf(usage) };
    redrawFigures(values, () =>
      Object.entries(values).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
    );
    redrawButtons([activeId, parent.title], () => [
      h("a", { class: "button", href: sessionLink(session.id) }, "Open"),
      activeId
        ? Button("Stop", () => post(`api/runs/${activeId}/stop`).then(refresh), { icon: "stop" })
        : Button("Merge", () => openMerge(session.id, parent), { kind: "primary" }),
    ]);
    redrawAsked(run?.pending_approvals, () =>
      run?.pending_approvals.map((approval) => ApprovalCard({ session, refresh }, run.id, approval)),
    );
    redrawAnswer(
      [run?.status, run?.output_text],
      () => run && [ending(run), run.output_text && Markdown(run.output_text)],
    );
    // A diff takes a snapshot, so there is a new one only for each step of the model, and at the end.
    const state = JSON.stringify([usage.calls, run?.id, run?.status, session.updated_at]);
    if (state !== diffed) loadInto(changes, () => changesSince(attempt.start_id));
    diffed = state;
  }
  return { element, update };
}

/** @param {Session} session @param {Run | undefined} run @param {boolean} wasMerged */
function heading(session, run, wasMerged) {
  const status = run ? (STATUSES[run.status] ?? capitalised(run.status)) : "Not started";
  return [
    h(
      "div",
      { class: "buttons" },
      h("h2", {}, agentName(session.agent)),
      h("span", { class: "spacer" }),
      wasMerged && h("span", { class: "badge" }, "Merged"),
      h("span", { class: `status ${run?.status ?? ""}` }, status),
    ),
    h("small", { class: "row-title", title: session.title }, titleOf(session)),
    h(
      "small",
      { class: "row-title" },
      unmasked([run?.model, session.worktree?.branch].filter(Boolean).join(" · ")),
    ),
  ];
}

/** Of all its runs, with any waiting for an approval. @param {Run[]} runs */
function timeOf(runs) {
  const now = Date.now() / 1000;
  const started = runs.filter((run) => run.status !== "queued");
  const seconds = started.reduce((sum, run) => sum + (run.finished_at ?? now) - run.created_at, 0);
  return started.length ? duration(seconds) : "–";
}

/** @param {Usage} usage */
function costOf({ calls, cost_usd, calls_without_price }) {
  if (cost_usd === null) return calls ? "Unknown" : "–";
  return calls_without_price ? `${dollars(cost_usd)} or more` : dollars(cost_usd);
}

/** @param {string} checkpointId */
async function changesSince(checkpointId) {
  const { data, uncovered } = await get(`api/checkpoints/${checkpointId}/diff`);
  return [
    h("h3", {}, `${data.length ? counted(data.length, "file") : "No file"} changed`),
    FileChanges(data, uncovered),
  ];
}
