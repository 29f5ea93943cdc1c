import { Keyed, arrange, h } from "../../lib/dom.js";
import { LiveMarkdown } from "../common/markdown.js";
import { ApprovalCard } from "./approval-card.js";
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
  let draft = Draft(null);

  function update() {
    const run = live.activeRun;
    if (draft.source !== live.draft) draft = Draft(live.draft);
    const asked = cards.map(
      run?.pending_approvals ?? [],
      (each) => `${run?.id} ${each.call_id}`,
      (each) => ApprovalCard(live, run?.id ?? "", each),
    );
    // A Response that fails leaves no turn to say so under.
    const hasTurn = live.transcript.turns.some((turn) => turn.runId === live.ending?.id);
    const lost = live.ending && !hasTurn && live.ending.reason !== "withdrawn" ? [live.ending] : [];
    const parts = [
      ...draft.parts(),
      ...asked,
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

/** @param {{text: string, reasoning: string} | null} source It grows. */
function Draft(source) {
  const thoughts = h("pre", { class: "words" });
  const [reasoning, text] = [Reasoning(() => thoughts), LiveMarkdown()];

  function parts() {
    if (!source) return [];
    if (thoughts.textContent !== source.reasoning) thoughts.textContent = source.reasoning;
    text.update(source.text);
    return [source.reasoning ? reasoning : null, source.text ? text.element : null];
  }
  return { source, parts };
}
