import { get } from "../../lib/api.js";
import { h, redrawing } from "../../lib/dom.js";
import { agentName, short } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { Button } from "../common/button.js";
import { Fold } from "../common/fold.js";
import { LongText } from "../common/long-text.js";
import { Markdown } from "../common/markdown.js";
import { openFork } from "../session/fork-dialog.js";
import { openRewind } from "../session/rewind-dialog.js";
import { EraseRow } from "./erase-dialog.js";

/** @param {import("../session/session-page.js").Stage} stage @param {import("../../lib/types.js").Entry} entry */
export function CompactionMarker(stage, entry) {
  const { tokens_before: before, tokens_after: after } = entry;
  const sizes = before && after && after < before ? ` from ${short(before)} to ${short(after)} tokens` : "";
  const line = [icon("compact"), h("span", {}, `${entry.method === "cut" ? "Cut" : "Compacted"}${sizes}`)];
  const waysBack = h("div", { class: "buttons" });
  const redraw = redrawing(waysBack);

  async function content() {
    if (entry.erased)
      return [h("p", { class: "hint" }, "Its summary was erased, and is no longer used."), waysBack];
    const agent = stage.live.session?.agent ?? "builtin";
    if (agent !== "builtin") {
      const hint = `${agentName(agent)} keeps its own context, and may put more in it than this.`;
      const summary = Markdown(entry.summary || "The agent did not report its summary.");
      return [h("p", { class: "hint" }, hint), summary, waysBack, EraseRow([entry, "summary"])];
    }
    const { text } = await get(`api/entries/${entry.id}`);
    const hint = "The model gets this, word for word, in the place of older turns.";
    return [h("p", { class: "hint" }, hint), LongText(text), waysBack, EraseRow([entry, "summary"])];
  }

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
