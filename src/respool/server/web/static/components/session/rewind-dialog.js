import { h } from "../../lib/dom.js";
import { inWords } from "../../lib/errors.js";
import { counted } from "../../lib/format.js";
import { commandIn, inputOf, sendMessage } from "../../lib/messages.js";
import { Button } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { Choice, Field, Segments } from "../common/fields.js";
import { notice } from "../common/states.js";
import { toast } from "../common/toast.js";
import { attachedNote } from "./attachments.js";
import { GitChanges, gitConflict, gitOutcome, isGitConflict } from "./git-changes.js";
import { MovePreview, fileConflict, undoIfPlain } from "./move-preview.js";

/** @import { Message, Plan, Scope } from "../../lib/types.js" */
/** @import { LiveSession } from "../../state/live-session.js" */

/** @type {[Scope, string][]} */
const SCOPES = [
  ["both", "Conversation and files"],
  ["conversation", "Conversation"],
  ["files", "Files"],
];

const WORDS = {
  skip: "Leave them alone",
  overwrite: "Rewind them too",
  losses: "What was changed in these files is lost until you undo the rewind. It is in red below.",
  uncovered: "Not taken back",
  stale: "Something has changed since the preview, so nothing was rewound. Look at it again.",
};

/**
 * Shows what a rewind would do, and does it. With `resend`, that message can be edited, and is sent in the same step.
 * @param {LiveSession} live
 * @param {string} checkpointId
 * @param {{title: string, quote?: string, scope?: Scope, resend?: Message, wasCommand?: boolean}} options
 */
export function openRewind(
  live,
  checkpointId,
  { title, quote, scope: preferred = "both", resend, wasCommand },
) {
  const hasFiles = Boolean(live.session?.workspace);
  // An import has worked on files, even if it has no folder here, so the preview may have to say that none go back.
  let scope = hasFiles || live.session?.imported_from ? preferred : "conversation";
  let isRewound = false;
  const editor =
    resend &&
    h("textarea", { rows: 4, required: !resend.images.length && !resend.files.length }, resend.text);
  const git = Choice("Go back to that branch and commit too", () => preview.look());
  const restoresGit = () => git.input.checked && scope !== "conversation";
  const preview = MovePreview({
    path: `${live.path}/rewind`,
    body: () => ({ checkpoint_id: checkpointId, scope, git: restoresGit() ? "restore" : "keep" }),
    obstacle,
    summary: (plan) => [
      h("p", {}, summary(scope, hasFiles, plan)),
      turnsLeaving(plan),
      ...plan.warnings.map((warning) => notice("warning", "alert", inWords(warning))),
      GitChanges(plan, git.element, restoresGit()),
    ],
    explain: (conflict, plan) =>
      isGitConflict(conflict) ? gitConflict(conflict, plan, restoresGit()) : fileConflict(conflict),
    words: WORDS,
    shown: (plan) => (dialog.submit.disabled = !plan),
  });

  async function obstacle() {
    await live.refresh();
    if (!live.activeRun) return null;
    if (live.activeRun.recorded) {
      const again = Button("Look again", () => preview.look(), { kind: "small" });
      const why = "The agent is at work in its own terminal. Let it finish, or interrupt it there.";
      return notice("warning", "alert", why, again);
    }
    const stop = Button("Stop the run", () => live.stop().then(preview.look), { kind: "small" });
    const text = "A run is in progress. Stop it to see what a rewind would change.";
    return notice("warning", "alert", text, stop);
  }

  async function action() {
    const edited = resend && editor && { ...resend, text: editor.value };
    if (edited && !edited.text.trim() && !edited.images.length && !edited.files.length)
      throw new Error("The message is empty, so nothing was rewound. Write something, or use Rewind.");
    if (wasCommand && edited && commandIn(edited) !== null) return rewindAndRun(edited);
    tellOutcome(
      await preview.confirm(edited ? { input: inputOf(edited), planning: live.wantsPlan || undefined } : {}),
    );
  }

  /** A rewind takes no command, so this is two steps. Another try repeats only the second. @param {Message} command */
  async function rewindAndRun(command) {
    if (!isRewound) tellOutcome(await preview.confirm({}));
    isRewound = true;
    await sendMessage({ id: live.id, workspace: live.session?.workspace ?? null }, command, {});
  }

  const scopes = SCOPES.filter(([each]) => !resend || each !== "files");
  const content = [
    editor
      ? Field(
          "Edited message",
          editor,
          attachedNote(
            resend.files.map((file) => file.name),
            resend.images.length,
          ),
        )
      : quote && h("blockquote", { class: "quote" }, quote.slice(0, 500)),
    hasFiles && Segments("What to rewind", scopes, preferred, (chosen) => ((scope = chosen), preview.look())),
    preview.element,
  ];
  const dialog = openDialog(title, content, {
    confirm: resend ? "Rewind and send" : "Rewind",
    action,
    isWide: hasFiles,
  });
  preview.look();
}

/** @param {LiveSession} live @param {{checkpointId: string, scope: Scope}} undo */
export async function undoRewind(live, { checkpointId, scope }) {
  const done = await undoIfPlain(live.path, { checkpoint_id: checkpointId, scope }, 0);
  if (done) tellOutcome(done);
  else openRewind(live, checkpointId, { title: "Undo the rewind", scope });
}

/** Says what the banner of a rewind does not. @param {Plan} done */
function tellOutcome(done) {
  const isBlocked = done.conflicts.length > 0 && !done.files.length;
  const outcome = [isBlocked && "The files were left alone.", gitOutcome(done)].filter(Boolean).join(" ");
  if (outcome) toast(outcome);
}

/** Lists them where there is more than the one that the dialog quotes. @param {Plan} plan */
function turnsLeaving({ discarded_turns: count, discarded_prompts: prompts }) {
  const items = prompts.map((prompt) => h("li", {}, prompt || "An attachment"));
  const props = {
    class: "turns-leaving",
    start: count - prompts.length + 1,
    "aria-label": "Turns that leave",
  };
  return count > 1 && h("ol", props, items);
}

/** @param {Scope} scope @param {boolean} hasFiles @param {Plan} plan */
function summary(scope, hasFiles, { files, conflicts, discarded_turns: turns }) {
  const leaving = turns
    ? `${counted(turns, "turn")} will leave the conversation, and stay in its history.`
    : "No turn leaves the conversation.";
  const conversation = scope === "files" ? "The conversation stays as it is." : leaving;
  const changing = `${files.length ? counted(files.length, "file") : "No file"} will change.`;
  const ofFiles = scope === "conversation" ? "The files stay as they are." : changing;
  // On a phone, the list of conflicts may be out of view.
  const ofConflicts = conflicts.length && `See ${counted(conflicts.length, "conflict")} below.`;
  return [conversation, hasFiles && ofFiles, ofConflicts, "You can undo this."].filter(Boolean).join(" ");
}
