import { post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { inWords } from "../../lib/errors.js";
import { short } from "../../lib/format.js";
import { openDialog } from "../common/dialog.js";
import { Field } from "../common/fields.js";
import { toast } from "../common/toast.js";
import { agents } from "./agent-fields.js";

/** @import { Agent, Notice } from "../../lib/types.js" */

/** @param {import("../../state/live-session.js").LiveSession} live */
export async function openCompact(live) {
  const name = live.session?.agent;
  const isAble = (/** @type {Agent} */ each) => each.name === name && each.capabilities.compaction_focus;
  const takesFocus = name === "builtin" || (await agents()).some(isAble);
  const focus = h("input", { maxlength: 2000, placeholder: "The decisions about the schema" });

  async function action() {
    toast(outcome(await post(`${live.path}/compact`, { focus: focus.value.trim() || null })));
  }

  const content = [
    h(
      "p",
      {},
      "The model will see a summary in the place of older turns. Nothing is deleted, and you can go back to before it.",
    ),
    takesFocus && Field("What should the summary keep?", focus, "Optional."),
  ];
  openDialog("Compact the context", content, { confirm: "Compact", action });
}

/** @param {{entry_id: string | null, tokens_before: number, tokens_after: number, warnings: Notice[]}} done */
function outcome({ entry_id, tokens_before: before, tokens_after: after, warnings }) {
  if (!entry_id) return warnings.map(inWords).join(" ") || "There is too little to compact.";
  // An external agent's sizes are our estimate, and Codex does not show its summary.
  return after < before ? `Compacted from ${short(before)} to ${short(after)} tokens.` : "Compacted.";
}
