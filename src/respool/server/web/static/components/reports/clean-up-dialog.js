import { post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes, counted, titleOf } from "../../lib/format.js";
import { sessionsChanged } from "../../lib/places.js";
import { openDialog } from "../common/dialog.js";
import { Segments } from "../common/fields.js";
import { loadInto, notice } from "../common/states.js";
import { toast } from "../common/toast.js";
import { Table } from "./table.js";

/** @typedef {{kind: string, reason: string, bytes: number, title: string | null, checkpoints: number | null}} Removal */

/** @type {Record<string, string>} */
const REASONS = {
  unreferenced: "Unused",
  deleted: "Deleted",
  max_age: "Too old",
  max_sessions: "Too many sessions",
  max_checkpoints: "Too many checkpoints",
  max_disk_bytes: "Over the budget",
};

/** @param {() => unknown} changed */
export function openCleanUp(changed) {
  const preview = h("div", { class: "stack" });
  let enforce = false;

  /** @param {string} reach */
  function look(reach) {
    const asked = (enforce = reach === "limits");
    dialog.submit.disabled = true;
    loadInto(preview, async () => {
      const plan = await post("api/gc", { dry_run: true, enforce: asked });
      if (asked === enforce) dialog.submit.disabled = false;
      return [
        h(
          "p",
          {},
          `The data folder would go from ${bytes(plan.bytes_before)} to about ${bytes(plan.bytes_after)}.`,
        ),
        ...plan.warnings.map((/** @type {{message: string}} */ each) =>
          notice("warning", "alert", each.message),
        ),
        plan.removed.length
          ? Table(["What would be erased", "Why", "Size"], plan.removed.map(row))
          : h("p", { class: "hint" }, "No history would be erased."),
      ];
    });
  }

  async function action() {
    const done = await post("api/gc", { enforce });
    toast(`Freed ${bytes(Math.max(0, done.bytes_before - done.bytes_after))}.`);
    sessionsChanged();
    changed();
  }

  const reaches = Segments(
    "What to remove",
    [
      ["unused", "Only unused data"],
      ["limits", "Also what is over a limit"],
    ],
    "unused",
    look,
  );
  const dialog = openDialog("Clean up", [reaches, preview], {
    confirm: "Clean up",
    isDangerous: true,
    isWide: true,
    action,
  });
  look("unused");
}

/** @param {Removal} removal */
function row(removal) {
  /** @type {Record<string, string>} */
  const names = {
    unreferenced: "Data that nothing refers to",
    session: removal.reason === "deleted" ? "A deleted session" : titleOf(removal),
    checkpoints: `${counted(removal.checkpoints ?? 0, "checkpoint")} of ${titleOf(removal)}`,
    snapshots: `The snapshots of ${titleOf(removal)}`,
  };
  return [names[removal.kind], REASONS[removal.reason], bytes(removal.bytes)];
}
