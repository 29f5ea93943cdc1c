import { post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { inWords } from "../../lib/errors.js";
import { bytes, capitalised, counted, titleOf } from "../../lib/format.js";
import { postOnce } from "../../lib/once.js";
import { sessionsChanged } from "../../lib/places.js";
import { openDialog } from "../common/dialog.js";
import { Segments } from "../common/fields.js";
import { loadInto, notice } from "../common/states.js";
import { toast } from "../common/toast.js";
import { isStale } from "../session/move-preview.js";
import { Table } from "./table.js";

/** @typedef {{kind: string, reason: string, bytes: number, title: string | null, checkpoints: number | null}} Removal */
/**
 * @typedef {object} Report
 * @property {number} bytes_before
 * @property {number} bytes_after
 * @property {Removal[]} removed
 * @property {import("../../lib/types.js").Notice[]} warnings
 * @property {string} plan
 */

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
  const send = postOnce();
  /** @type {{enforce: boolean, down_to: string, plan?: string}} */
  let request = { enforce: false, down_to: "budget" };

  /** @param {boolean} enforce */
  function look(enforce) {
    const asked = (request = { enforce, down_to: "budget" });
    dialog.submit.disabled = true;
    loadInto(preview, async () => {
      /** @type {Report} */
      const report = await post("api/gc", { ...asked, dry_run: true });
      if (asked === request) [request.plan, dialog.submit.disabled] = [report.plan, false];
      return describe(report);
    });
  }

  async function action() {
    try {
      toast(outcome(await send("api/gc", request)));
    } catch (error) {
      if (!isStale(error)) throw error;
      look(request.enforce);
      throw new Error(
        "Other history would go than the preview showed, so nothing was erased. Look at it again.",
      );
    }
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
    (reach) => look(reach === "limits"),
  );
  const dialog = openDialog("Clean up", [reaches, preview], {
    confirm: "Clean up",
    isDangerous: true,
    isWide: true,
    action,
  });
  look(false);
}

/** @param {Report} report */
function describe({ bytes_before, bytes_after, warnings, removed }) {
  return [
    h("p", {}, `The data folder would go from ${bytes(bytes_before)} to about ${bytes(bytes_after)}.`),
    h("p", {}, h("strong", {}, `${capitalised(historyIn(removed))} would be erased.`)),
    ...warnings.map((warning) => notice("warning", "alert", inWords(warning))),
    removed.length > 0 && Table(["What would be erased", "Why", "Size"], removed.map(row)),
  ];
}

/** @param {Report} report */
function outcome({ bytes_before, bytes_after, removed }) {
  return `Erased ${historyIn(removed)}. Freed ${bytes(Math.max(0, bytes_before - bytes_after))}.`;
}

/** Such as "2 sessions and the snapshots of 1 session". @param {Removal[]} removed */
function historyIn(removed) {
  /** @param {string} kind */
  const ofKind = (kind) => removed.filter((each) => each.kind === kind && each.reason !== "deleted");
  const [sessions, snapshots] = [ofKind("session").length, ofKind("snapshots").length];
  const checkpoints = ofKind("checkpoints").reduce((sum, each) => sum + (each.checkpoints ?? 0), 0);
  const parts = [
    sessions ? counted(sessions, "session") : "",
    snapshots ? `the snapshots of ${counted(snapshots, "session")}` : "",
    checkpoints ? counted(checkpoints, "checkpoint") : "",
  ];
  return new Intl.ListFormat("en-GB").format(parts.filter(Boolean)) || "no history";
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
