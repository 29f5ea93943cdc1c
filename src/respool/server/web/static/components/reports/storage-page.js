import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes, counted, percent, period } from "../../lib/format.js";
import { Button } from "../common/button.js";
import { Shares } from "../common/shares.js";
import { loadInto, notice } from "../common/states.js";
import { openEraseUser } from "../conversation/erase-dialog.js";
import { TopBar } from "../shell/top-bar.js";
import { openCleanUp } from "./clean-up-dialog.js";
import { Card, Figures } from "./figures.js";

const KINDS = {
  history: "Messages and summaries",
  attachments: "Images and large results",
  uploads: "Uploaded files",
  snapshots: "Workspace snapshots",
  search: "Search index",
  records: "Runs, checkpoints and usage",
  reclaimable: "Log and free pages",
  other_files: "Other files",
};

export function StoragePage() {
  const body = h("div", { class: "report" });
  const show = () => loadInto(body, async () => report(await get("api/storage"), show));
  return [TopBar("Storage"), h("div", { class: "scroll" }, show())];
}

/** @param {import("../../lib/types.js").Storage} storage @param {() => unknown} changed */
function report(storage, changed) {
  const budget = storage.max_bytes;
  const limits = [
    storage.max_age_seconds && `${period(storage.max_age_seconds)} of age`,
    storage.max_sessions && counted(storage.max_sessions, "session"),
    storage.max_checkpoints && `${counted(storage.max_checkpoints, "checkpoint")} a session`,
  ].filter(Boolean);
  const parts = Object.entries(KINDS).map(
    ([kind, label]) => /** @type {[string, number]} */ ([label, storage.kinds[kind]]),
  );
  return [
    storage.over_budget && notice("warning", "alert", "The data folder is over its budget."),
    Figures([
      ["In use", bytes(storage.bytes), budget ? `${percent(storage.bytes / budget)} of the budget` : ""],
      ["Budget", budget ? bytes(budget) : "None", budget ? "" : "One can be set in the server’s config"],
      [
        "Over a limit",
        storage.mode === "enforce" ? "Clean up" : "Warn",
        limits.length ? `Other limits: ${limits.join(", ")}` : "No other limits are set",
      ],
    ]),
    Card(
      "What fills the data folder",
      Shares(parts, bytes, budget),
      Button("Preview a clean-up", () => openCleanUp(changed), { kind: "small" }),
    ),
    h(
      "div",
      {},
      Button("Erase an end user", () => openEraseUser(), { icon: "trash", kind: "small" }),
    ),
  ];
}
