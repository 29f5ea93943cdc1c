import { Keyed, arrange, h } from "../../lib/dom.js";
import { unmasked } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { LiveAnswer } from "./answer.js";
import { ApprovalCard } from "./approval-card.js";
import { LiveOutput, RetryLine } from "./progress.js";
import { Reasoning } from "./step.js";
import { ending } from "./turn-end.js";

/** What is not in the history yet: text being written, and what the run waits for. @param {import("../../state/live-session.js").LiveSession} live */
export function LiveEnd(live) {
  const element = h("div", { class: "live-end" });
  const working = h(
    "div",
    { class: "working", role: "status", "aria-label": "Working" },
    h("i"),
    h("i"),
    h("i"),
  );
  /** @type {Keyed<HTMLElement>} */
  const cards = new Keyed();
  /** @type {Keyed<HTMLElement | null>} */
  const endings = new Keyed();
  /** @type {Keyed<HTMLElement>} */
  const retries = new Keyed();
  /** @type {Keyed<ReturnType<typeof EarlyOutput>>} */
  const outputs = new Keyed();
  let draft = Draft(null);

  /** An agent may start a command before the step that holds its call is in the history. */
  function earlyOutputs() {
    const turn = live.transcript.turns.at(-1);
    /** @param {string} callId */
    const isListed = (callId) =>
      turn?.entries.some((entry) => entry.calls?.some((call) => call.call_id === callId));
    const early = [...live.progress.tails].filter(([callId]) => live.activeRun && !isListed(callId));
    const views = outputs.map(
      early,
      ([callId]) => callId,
      ([, tail]) => EarlyOutput(tail.command),
    );
    views.forEach((view, index) => view.update(early[index][1].text));
    return views.map((view) => view.element);
  }

  function update() {
    const run = live.activeRun;
    if (draft.source !== live.draft) draft = Draft(live.draft);
    const asked = cards.map(
      run?.pending_approvals ?? [],
      (each) => `${run?.id} ${each.call_id}`,
      (each) => ApprovalCard(live, run?.id ?? "", each),
    );
    // A run that was resumed may end without an entry to say so under. A Response has its own question for that.
    const hasTurn =
      live.session?.origin !== "native" ||
      live.transcript.turns.some((turn) => turn.runId === live.ending?.id);
    const retry = run && live.progress.retry;
    const lost = live.ending && !hasTurn && live.ending.reason !== "withdrawn" ? [live.ending] : [];
    const parts = [
      ...draft.parts(),
      ...earlyOutputs(),
      ...asked,
      ...retries.map(retry ? [retry] : [], (each) => JSON.stringify(each), RetryLine),
      ...endings.map(lost, (each) => each.id, ending),
      run?.status === "running" ? working : null,
    ];
    arrange(
      element,
      parts.filter((part) => part !== null),
    );
  }
  return { element, update };
}

/** @param {string} command */
function EarlyOutput(command) {
  const output = LiveOutput();
  const line = h("div", { class: "early-call" }, icon("terminal"), h("span", {}, unmasked(command)));
  return { element: h("div", {}, line, output.element), update: output.update };
}

/** @param {{text: string, reasoning: string} | null} source It grows. */
function Draft(source) {
  const thoughts = h("pre", { class: "words" });
  const [reasoning, text] = [Reasoning(() => thoughts), LiveAnswer()];

  function parts() {
    if (!source) return [];
    if (thoughts.textContent !== source.reasoning) thoughts.textContent = source.reasoning;
    return [source.reasoning ? reasoning : null, source.text ? text.update(source.text) : null];
  }
  return { source, parts };
}
