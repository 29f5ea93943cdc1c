import { h, redrawing } from "../../lib/dom.js";
import { short } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { Button } from "../common/button.js";
import { Fold } from "../common/fold.js";
import { Markdown } from "../common/markdown.js";
import { openFork } from "../session/fork-dialog.js";
import { openRewind } from "../session/rewind-dialog.js";

/** @param {import("../session/session-page.js").Stage} stage @param {import("../../lib/types.js").Entry} entry */
export function CompactionMarker(stage, entry) {
  const { tokens_before: before, tokens_after: after } = entry;
  const sizes = before && after ? ` from ${short(before)} to ${short(after)} tokens` : "";
  const line = [icon("compact"), h("span", {}, `${entry.method === "cut" ? "Cut" : "Compacted"}${sizes}`)];
  const waysBack = h("div", { class: "buttons" });
  const redraw = redrawing(waysBack);
  const content = () => [
    h("p", { class: "hint" }, "The model sees this in the place of older turns."),
    Markdown(entry.summary || "The agent did not report its summary."),
    waysBack,
  ];

  function update() {
    const id = stage.live.transcript.landmarks.get(entry.id)?.before_id;
    redraw(id, () => {
      if (!id) return null;
      const restore = () =>
        openRewind(stage.live, id, { title: "Restore from before this compaction", scope: "conversation" });
      return [
        Button("Restore from before it", restore, { icon: "rewind", kind: "small" }),
        Button("Branch from before it", () => openFork(stage, id), { icon: "branch", kind: "small" }),
      ];
    });
  }
  return { element: Fold("compaction", line, content), update };
}
