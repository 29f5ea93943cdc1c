import { sessionPath } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { inWords } from "../../lib/errors.js";
import { counted, titleOf, unmasked } from "../../lib/format.js";
import { go, sessionLink, sessionsChanged } from "../../lib/places.js";
import { Button } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { notice } from "../common/states.js";
import { toast } from "../common/toast.js";
import { isGitConflict } from "../session/git-changes.js";
import { MovePreview, fileConflict, undoIfPlain } from "../session/move-preview.js";

/** @import { FileConflict, Plan, Relative } from "../../lib/types.js" */

const WORDS = {
  skip: "Keep the parent’s",
  overwrite: "Take the fork’s",
  losses: "The parent’s changes to these files are lost until you undo the merge. They are in red below.",
  uncovered: "Not merged",
  stale: "A file has changed since the preview, so nothing was merged. Look at it again.",
};

const REASONS = {
  changed_since: "was changed on both sides, in ways that collide",
  no_folder: "has lost its folder in the parent",
  not_empty: "holds other files in the parent",
  not_held: "is in no snapshot, so it cannot be merged",
};

/** Shows what merging a fork into its parent would do, and does it. @param {string} forkId @param {Relative} parent */
export function openMerge(forkId, parent) {
  const preview = MovePreview({
    path: `${sessionPath(forkId)}/merge`,
    body: () => ({}),
    summary: (plan) => [
      h("p", {}, summary(plan)),
      ...plan.warnings.map((warning) => notice("warning", "alert", inWords(warning))),
    ],
    explain,
    words: WORDS,
    shown: (plan) => (dialog.submit.disabled = !plan?.files.length),
  });

  async function action() {
    const done = await preview.confirm();
    sessionsChanged();
    dialog.close();
    if (done.undo_checkpoint_id) showResult(done, parent);
    else toast("There was nothing left to merge.");
  }

  const content = [h("p", {}, "Into ", h("strong", {}, titleOf(parent))), preview.element];
  const dialog = openDialog("Merge this fork", content, { confirm: "Merge", action, isWide: true });
  preview.look();
}

/** @param {FileConflict} conflict */
function explain(conflict) {
  if (!isGitConflict(conflict)) return fileConflict(conflict, REASONS);
  return [h("code", {}, unmasked(conflict.path)), `: ${conflict.message}`];
}

/** @param {Plan} plan */
function summary({ files, conflicts, uncovered }) {
  if (files.length)
    return `${counted(files.length, "file")} will change in the parent’s folder, and its model is told which. Nothing is committed. You can undo this.`;
  return conflicts.length || uncovered.length
    ? "No file will change."
    : "There is nothing to merge: the parent has all of this fork’s changes.";
}

/** @param {Plan} done @param {Relative} parent */
function showResult({ files, conflicts, undo_checkpoint_id }, parent) {
  const merged = new Set(files.map((file) => file.path));
  const left = conflicts.filter((conflict) => !merged.has(conflict.path));

  async function undo() {
    const done = await undoIfPlain(sessionPath(parent.id), { checkpoint_id: undo_checkpoint_id }, 1);
    if (!done) throw new Error("The parent has changed since. Open it, and undo the merge there.");
    sessionsChanged();
    dialog.close();
    toast("The merge was undone.");
  }

  const content = [
    h("p", {}, `${counted(files.length, "file")} changed in `, h("strong", {}, titleOf(parent)), "."),
    left.length && h("p", { class: "hint" }, `Still to be merged: ${counted(left.length, "conflict")}.`),
  ];
  const dialog = openDialog("Merged", content, {
    confirm: "Open the parent",
    cancel: "Close",
    action: () => go(sessionLink(parent.id)),
    extras: Button("Undo", undo, { icon: "rewind" }),
  });
}
