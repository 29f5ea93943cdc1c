import { h, redrawing } from "../../lib/dom.js";
import { mergeName } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { Button } from "../common/button.js";
import { Fold } from "../common/fold.js";
import { LongText } from "../common/long-text.js";
import { openRewind } from "../session/rewind-dialog.js";

/**
 * Where a fork was merged. The model got that as a message from the user, which nobody typed.
 * @param {import("../session/session-page.js").Stage} stage
 * @param {import("../../lib/types.js").Entry} entry
 */
export function MergeMarker({ live }, entry) {
  const text = entry.text ?? "";
  const name = mergeName(text);
  const line = [icon("branch"), h("span", { class: "row-title", title: name }, name)];
  const told = () => [h("p", { class: "hint" }, "The model is told:"), LongText(text)];
  const actions = h("div", {});
  const redraw = redrawing(actions);

  /** @param {string} checkpointId */
  const undo = (checkpointId) =>
    openRewind(live, checkpointId, { title: "Rewind to before this merge", quote: name });

  function update() {
    const before = live.transcript.landmarks.get(entry.id)?.before_id;
    redraw(
      before,
      () => before && Button("Undo the merge", () => undo(before), { icon: "rewind", kind: "quiet small" }),
    );
  }
  return { element: h("div", { class: "merge-marker" }, Fold("line", line, told), actions), update };
}
