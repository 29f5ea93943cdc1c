import { get } from "../../lib/api.js";
import { describe, relative } from "../../lib/calls.js";
import { h, redrawing } from "../../lib/dom.js";
import { bytes, unmasked } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { Fold } from "../common/fold.js";
import { LongText } from "../common/long-text.js";
import { spinner } from "../common/states.js";
import { CallDetails } from "./call-details.js";
import { ChildLink } from "./child-link.js";
import { EraseRow } from "./erase-dialog.js";
import { Images } from "./images.js";
import { LiveOutput } from "./progress.js";

/** @import { Call, Entry } from "../../lib/types.js" */

/** @type {Record<string, [label: string, tone: string]>} */
const OUTCOMES = {
  error: ["Failed", "danger"],
  denied: ["Denied", "warning"],
  interrupted: ["Interrupted", "warning"],
  unknown: ["Outcome unknown", "warning"],
  not_started: ["Not started", ""],
  unanswered: ["Unanswered", ""],
};

/** @param {import("../../state/live-session.js").LiveSession} live @param {Entry} step @param {Call} call */
export function ToolCall(live, step, call) {
  const { command, paths, edits, gist } = describe(call.arguments);
  const state = h("span", { class: "call-state" });
  const redraw = redrawing(state);
  const line = [
    icon(command ? "terminal" : edits.length ? "edit" : paths ? "file" : "tool"),
    h("span", { class: "name" }, call.name),
    h(
      "span",
      { class: paths && !command ? "gist path-end" : "gist" },
      unmasked(relative(gist.slice(0, 1000), live.session?.workspace)),
    ),
    state,
  ];
  /** @type {Entry | undefined} */
  let result;
  const element = Fold("line call", line, async () => [
    !isOwnCommand && CallDetails(call.arguments),
    ...(result ? await output(result) : []),
    EraseRow([step, "step"], result && [result, "output"]),
  ]);

  const child = call.name === "delegate" ? ChildLink(live.id, call.call_id) : null;
  // A person runs a command to read its output.
  const prompt = live.transcript.turns.find((turn) => turn.entries.includes(step))?.prompt;
  const isOwnCommand = Boolean(command) && prompt?.text === `!${command}`;

  function update() {
    const found = live.transcript.results.get(call);
    if (found !== result) {
      result = found;
      element.dataset.entry = found?.id;
      element.reload();
      if (isOwnCommand) element.open = true;
      child?.find();
    }
    const run = live.activeRun?.id === step.run_id ? live.activeRun : undefined;
    const isAsked = run?.pending_approvals.some((each) => each.call_id === call.call_id);
    redraw([result?.id, run?.status, isAsked], () => {
      if (result) return outcome(result);
      if (isAsked) return h("span", { class: "badge warning" }, "Needs approval");
      return run?.status === "running"
        ? spinner("Running")
        : h("span", { class: "badge" }, run ? "Waiting" : "No result yet");
    });
  }

  const soFar = LiveOutput();
  let hasPrinted = false;
  function showOutput() {
    const text = (live.activeRun?.id === step.run_id && live.progress.tails.get(call.call_id)?.text) || "";
    soFar.update(text);
    if (text && !hasPrinted) child?.find();
    hasPrinted = Boolean(text);
  }
  showOutput();
  return { elements: [element, soFar.element, child?.element], update, showOutput };
}

/** A result whose call is on a page that is not loaded. @param {Entry} result */
export function LoneResult(result) {
  const line = [
    icon("tool"),
    h("span", { class: "name" }, "Tool result"),
    h("span", { class: "call-state" }, outcome(result)),
  ];
  return Fold("line call", line, async () => [...(await output(result)), EraseRow([result, "output"])]);
}

/** @param {Entry} result */
function outcome(result) {
  const [label, tone] = OUTCOMES[result.outcome ?? ""] ?? [];
  return label ? h("span", { class: `badge ${tone}` }, label) : h("small", {}, bytes(result.bytes ?? 0));
}

/** @param {Entry} result */
async function output(result) {
  const whole = await get(`api/entries/${result.id}`);
  return [LongText(whole.text || "There was no output."), Images(whole)];
}
