import { ApiError, newKey, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { inputOf } from "../../lib/messages.js";
import { Button } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { Field, Segments } from "../common/fields.js";
import { FileChanges } from "../common/file-changes.js";
import { loadInto, notice } from "../common/states.js";

/** @import { Message, Scope } from "../../lib/types.js" */
/** @import { LiveSession } from "../../state/live-session.js" */

/** @type {[Scope, string][]} */
const SCOPES = [
  ["both", "Conversation and files"],
  ["conversation", "Conversation"],
  ["files", "Files"],
];

/** @type {Record<string, string>} */
const CONFLICTS = {
  changed_since: "was changed by someone else afterwards",
  changed_between: "was changed by someone else between two turns",
  contested: "changed while another session was at work here",
  no_folder: "has lost its folder",
  not_empty: "holds someone else’s files",
};

/**
 * Shows what a rewind would do, and does it. With `resend`, that message can be edited, and is sent afterwards.
 * @param {LiveSession} live
 * @param {string} checkpointId
 * @param {{title: string, quote?: string, scope?: Scope, resend?: Message}} options
 */
export function openRewind(live, checkpointId, { title, quote, scope: preferred = "both", resend }) {
  const hasFiles = Boolean(live.session?.workspace);
  const ask = {
    checkpoint_id: checkpointId,
    scope: hasFiles ? preferred : "conversation",
    on_conflict: "fail",
  };
  const preview = h("div", { class: "stack" });
  const editor = resend && h("textarea", { rows: 4, required: !resend.images.length }, resend.text);
  let [key, isRewound] = [newKey(), false];

  function look() {
    key = newKey();
    dialog.submit.disabled = true;
    loadInto(preview, describe);
  }

  async function describe() {
    const mine = key;
    await live.refresh();
    if (live.activeRun) {
      const stop = Button("Stop the run", () => live.stop().then(look), { kind: "small" });
      return notice(
        "warning",
        "alert",
        "A run is in progress. Stop it to see what a rewind would change.",
        stop,
      );
    }
    const plan = await post(`${live.path}/rewind`, { ...ask, on_conflict: "skip", dry_run: true });
    if (mine !== key) return null;
    // With "fail", a conflict that comes up after this look stops the rewind.
    ask.on_conflict = plan.conflicts.length ? "skip" : "fail";
    dialog.submit.disabled = false;
    return [
      h("p", {}, summary(ask.scope, hasFiles, plan.files.length, plan.conflicts.length > 0)),
      plan.conflicts.length && conflictChoice(plan.conflicts, (choice) => (ask.on_conflict = choice)),
      FileChanges(plan.files, plan.uncovered),
    ];
  }

  async function action() {
    if (!isRewound) await post(`${live.path}/rewind`, ask, `${key}-${ask.on_conflict}`).catch(lookAgain);
    isRewound = true;
    if (resend && editor)
      await post(`${live.path}/runs`, { input: inputOf({ ...resend, text: editor.value }) });
  }

  /** @param {unknown} error */
  function lookAgain(error) {
    if (!isConflict(error)) throw error;
    look();
    throw new Error("A file has changed since the preview, so nothing was rewound. Look at it again.");
  }

  const scopes = SCOPES.filter(([scope]) => !resend || scope !== "files");
  const content = [
    editor
      ? Field("Edited message", editor)
      : quote && h("blockquote", { class: "quote" }, quote.slice(0, 500)),
    hasFiles && Segments("What to rewind", scopes, preferred, (scope) => ((ask.scope = scope), look())),
    preview,
  ];
  const dialog = openDialog(title, content, {
    confirm: resend ? "Rewind and send" : "Rewind",
    action,
    isWide: hasFiles,
  });
  look();
}

/** @param {LiveSession} live @param {{checkpointId: string, scope: Scope}} undo */
export async function undoRewind(live, { checkpointId, scope }) {
  try {
    await post(`${live.path}/rewind`, { checkpoint_id: checkpointId, scope });
  } catch (error) {
    if (!isConflict(error)) throw error;
    openRewind(live, checkpointId, { title: "Undo the rewind", scope });
  }
}

/** @param {unknown} error */
const isConflict = (error) => error instanceof ApiError && error.code === "rewind_conflict";

/** @param {string} scope @param {boolean} hasFiles @param {number} count @param {boolean} hasConflicts */
function summary(scope, hasFiles, count, hasConflicts) {
  const conversation =
    scope === "files"
      ? "The conversation stays as it is."
      : "Later turns leave the conversation, and stay in its history.";
  const changing = `${count ? counted(count, "file") : "No file"} will change${hasConflicts ? ", apart from conflicts" : ""}.`;
  const files = scope === "conversation" ? "The files stay as they are." : changing;
  return [conversation, hasFiles && files, "You can undo this."].filter(Boolean).join(" ");
}

/** @param {{path: string, reason: string}[]} conflicts @param {(choice: string) => unknown} choose */
function conflictChoice(conflicts, choose) {
  const items = conflicts.map(({ path, reason }) =>
    h("li", {}, h("code", {}, path), ` ${CONFLICTS[reason] ?? reason}`),
  );
  const choice = Segments(
    "What to do with conflicts",
    [
      ["skip", "Leave them alone"],
      ["overwrite", "Rewind them too"],
    ],
    "skip",
    choose,
  );
  return notice("warning", "alert", [
    h("strong", {}, counted(conflicts.length, "conflict")),
    h("ul", { class: "conflicts" }, items),
    choice,
  ]);
}
