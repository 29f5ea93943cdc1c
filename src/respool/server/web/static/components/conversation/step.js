import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { Fold } from "../common/fold.js";
import { LongText } from "../common/long-text.js";
import { Abridged } from "./abridged.js";
import { Answer } from "./answer.js";
import { ToolCall } from "./tool-call.js";

/** @type {Record<string, string>} */
const CUT_SHORT = {
  length: "The answer reached the limit on its length.",
  filtered: "The provider’s filter ended this answer.",
};

/** One answer from the model. @param {import("../../state/live-session.js").LiveSession} live @param {import("../../lib/types.js").Entry} entry */
export function Step(live, entry) {
  const calls = (entry.calls ?? []).map((call) => ToolCall(live, entry, call));
  const [reasoning, note] = [entry.reasoning, CUT_SHORT[entry.stop ?? ""]];
  const element = h(
    "div",
    { class: "step" },
    reasoning && Reasoning(() => LongText(reasoning, "words")),
    entry.text?.trim() && Answer(entry.text, entry.stop === "done"),
    Abridged(entry),
    note && h("p", { class: "hint" }, note),
    calls.flatMap((call) => call.elements),
  );
  return {
    element,
    update: () => calls.forEach((call) => call.update()),
    showOutput: () => calls.forEach((call) => call.showOutput()),
  };
}

/** @param {() => HTMLElement} content */
export const Reasoning = (content) =>
  Fold("line reasoning", [icon("thought"), h("span", { class: "name" }, "Reasoning")], content);
