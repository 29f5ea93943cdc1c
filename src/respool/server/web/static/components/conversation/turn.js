import { Keyed, arrange, h, redrawing } from "../../lib/dom.js";
import { anchorOf } from "../../state/turns.js";
import { CompactionMarker } from "./compaction.js";
import { MergeMarker } from "./merge-marker.js";
import { Prompt } from "./prompt.js";
import { Step } from "./step.js";
import { LoneResult } from "./tool-call.js";
import { turnEnd } from "./turn-end.js";
import { UnfinishedResponses } from "./unfinished.js";

/** @import { Entry } from "../../lib/types.js" */
/** @import { Turn } from "../../state/turns.js" */
/** @import { Stage } from "../session/session-page.js" */
/** @typedef {{element: HTMLElement, update?: () => void, showOutput?: () => void}} EntryView */

/** @param {Stage} stage */
export function TurnView(stage) {
  const { live } = stage;
  const element = h("section", { class: "turn" });
  const end = h("div", { class: "turn-end" });
  const redrawEnd = redrawing(end);
  /** @type {Keyed<EntryView>} */
  const entries = new Keyed();
  /** @type {unknown[]} */
  let drawn = [];
  /** @type {EntryView[]} */
  let views = [];
  const unfinished = UnfinishedResponses();

  /** @param {Turn} turn @param {boolean} isLast */
  function update(turn, isLast) {
    if (isLast) for (const view of views) view.showOutput?.();
    const state = [
      turn,
      live.runs,
      live.ending,
      live.pins,
      live.transcript.landmarksVersion,
      live.transcript.unfinished,
    ];
    if (state.every((each, index) => each === drawn[index])) return; // as for each piece of live text
    drawn = state;

    const shown = turn.entries.filter((entry) => entry.kind !== "mask" && !live.transcript.paired.has(entry));
    const landmark = live.transcript.landmarks.get(anchorOf(turn));
    const isMerge = landmark?.outcome?.reason === "merged";
    views = entries.map(
      shown,
      (entry) => `${entry.id} ${isMerge}`,
      (entry) => viewOf(stage, entry, turn, isMerge),
    );
    for (const view of views) view.update?.();
    const canResume = isLast && live.runs.every((run) => run.held) && live.session?.origin === "native";
    const responses = live.transcript.unfinishedAfter(turn);
    const endsBelow = responses.some((response) => response.id === turn.runId);
    const pins = turn.entries.filter((entry) => live.pins.includes(entry.id)).map((entry) => entry.id);
    redrawEnd(
      [landmark, canResume, endsBelow, pins],
      () => !endsBelow && landmark && turnEnd(stage, turn, landmark, canResume),
    );
    unfinished.update(responses);
    arrange(element, [...views.map((view) => view.element), end, unfinished.element]);
  }
  return { element, update };
}

/** @param {Stage} stage @param {Entry} entry @param {Turn} turn @param {boolean} isMerge @returns {EntryView} */
function viewOf(stage, entry, turn, isMerge) {
  const view = isMerge && entry.kind === "user" ? MergeMarker(stage, entry) : make(stage, entry, turn);
  view.element.dataset.entry = entry.id;
  return view;
}

/** @param {Stage} stage @param {Entry} entry @param {Turn} turn @returns {EntryView} */
function make(stage, entry, turn) {
  switch (entry.kind) {
    case "user":
      return Prompt(stage, entry, entry.id === turn.prompt?.id);
    case "assistant":
      return Step(stage.live, entry);
    case "compaction":
      return CompactionMarker(stage, entry);
    case "tool_result":
      return { element: LoneResult(entry) };
    default:
      return { element: h("p", { class: "hint" }, "An earlier item was removed from what the model sees.") };
  }
}
