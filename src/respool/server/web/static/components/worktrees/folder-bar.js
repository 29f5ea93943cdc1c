// Above a conversation: where the session's files can be merged to, its forks in worktrees, or that its folder is gone.

import { post } from "../../lib/api.js";
import { h, redrawing } from "../../lib/dom.js";
import { counted, titleOf, unmasked } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { comparisonLink, sessionsChanged } from "../../lib/places.js";
import { Button } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { Field } from "../common/fields.js";
import { showingItsEnd } from "../common/path-field.js";
import { toast } from "../common/toast.js";
import { openMerge } from "./merge-dialog.js";

/** @import { Child } from "../../lib/dom.js" */
/** @import { IconName } from "../../lib/icons.js" */
/** @import { Family, Session } from "../../lib/types.js" */
/** @import { LiveSession } from "../../state/live-session.js" */

/** @param {LiveSession} live */
export function FolderBar(live) {
  const element = h("div", { class: "folder-bar" });
  const redraw = redrawing(element);

  function update() {
    const { session, family } = live;
    if (!session || !family) return;
    redraw([family, session.workspace], () => [
      family.folder_gone ? goneRow(live, session) : forkRow(session, family),
      family.forks.length &&
        row(
          "branch",
          family.forks.length === 1 ? "1 fork has a worktree" : `${family.forks.length} forks have worktrees`,
          compareLink(session.id),
        ),
    ]);
  }
  return { element, update };
}

/** @param {IconName} name @param {Child} text @param {...Child} actions */
const row = (name, text, ...actions) =>
  h("div", {}, icon(name), h("span", { class: "folder-text" }, text), ...actions);

/** @param {string} parentId */
const compareLink = (parentId) =>
  h("a", { class: "button small", href: comparisonLink(parentId) }, "Compare");

/** @param {Session} session @param {Family} family */
function forkRow({ id, workspace, worktree }, { merges_into: parent }) {
  if (!worktree && !parent) return null;
  const place = [
    worktree?.branch && h("code", {}, unmasked(worktree.branch)),
    h("span", { class: "hint path-end", title: workspace }, unmasked(workspace ?? "")),
  ];
  const label = parent && `Merge into ${titleOf(parent)}`;
  return row(
    "folder",
    place,
    worktree && parent && compareLink(parent.id),
    parent && label && Button(label, () => openMerge(id, parent), { kind: "small merge", title: label }),
  );
}

/** @param {LiveSession} live @param {Session} session */
function goneRow(live, { workspace, worktree }) {
  const old = workspace ?? "";
  const text = [
    `Its ${worktree ? "worktree" : "folder"} is gone:`,
    h("code", { class: "path-end", title: old }, unmasked(old)),
  ];
  return row(
    "alert",
    text,
    !worktree && Button("It has moved", () => openRelocate(live, old), { kind: "small" }),
  );
}

/** @param {LiveSession} live @param {string} old */
function openRelocate(live, old) {
  const path = h("input", { value: old, required: true, spellcheck: "false", maxlength: 4096 });

  async function action() {
    const { data } = await post("api/workspaces/relocate", { path: path.value.trim(), from: old });
    await Promise.all([live.refresh(), live.measure()]);
    sessionsChanged();
    toast(`${counted(data.length, "session")} moved to the new folder.`);
  }

  const hint = "Every session that worked in the old folder goes on in this one, and can be rewound there.";
  openDialog("Where is the folder now?", Field("Folder", showingItsEnd(path), hint), {
    confirm: "Use this folder",
    action,
  });
}
