import { post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { short } from "../../lib/format.js";
import { openDialog } from "../common/dialog.js";
import { Field } from "../common/fields.js";
import { toast } from "../common/toast.js";

/** @param {import("../../state/live-session.js").LiveSession} live */
export function openCompact(live) {
  const focus = h("input", { maxlength: 2000, placeholder: "The decisions about the schema" });

  async function action() {
    const { tokens_before, tokens_after } = await post(`${live.path}/compact`, {
      focus: focus.value.trim() || null,
    });
    const hasShrunk = tokens_after < tokens_before;
    toast(
      hasShrunk
        ? `Compacted from ${short(tokens_before)} to ${short(tokens_after)} tokens.`
        : "There is too little to compact.",
    );
  }

  const content = [
    h(
      "p",
      {},
      "The model will see a summary in the place of older turns. Nothing is deleted, and you can go back to before it.",
    ),
    Field("What should the summary keep?", focus, "Optional."),
  ];
  openDialog("Compact the context", content, { confirm: "Compact", action });
}
