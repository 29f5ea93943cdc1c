import { Keyed, arrange, h } from "../../lib/dom.js";
import { LongText } from "../common/long-text.js";
import { Answer } from "./answer.js";
import { ending } from "./turn-end.js";

/** @import { UnfinishedResponse } from "../../state/transcript.js" */

/** The Responses that go on from one place and are not in the history: running, failed or cancelled ones. */
export function UnfinishedResponses() {
  const element = h("div", { class: "unfinished" });
  /** @type {Keyed<HTMLElement>} */
  const views = new Keyed();

  /** @param {UnfinishedResponse[]} responses */
  function update(responses) {
    element.hidden = !responses.length;
    arrange(
      element,
      views.map(responses, (each) => `${each.id} ${each.status} ${each.question === null}`, View),
    );
  }
  return { element, update };
}

/** @param {UnfinishedResponse} response */
function View(response) {
  const { question, answer, status } = response;
  const isRunning = status === "running";
  const missing = isRunning ? "The question shows once it is stored." : "The question was not kept.";
  const asked = question
    ? h("div", { class: "bubble" }, LongText(question, "words"))
    : h(
        "p",
        { class: "hint" },
        question === null ? missing : "A request with no new text, such as a tool’s result.",
      );
  return h(
    "div",
    { class: "response" },
    h("div", { class: "prompt" }, asked),
    !isRunning && answer && h("div", { class: "step" }, Answer(answer, false)),
    ending(response),
    !isRunning && h("p", { class: "hint" }, "The model does not see this request in later turns."),
  );
}
