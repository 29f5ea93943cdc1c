import { ApiError, remove, sessionPath, url } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { counted, titleOf, unmasked } from "../../lib/format.js";
import { currentPlace, go, sessionDeleted } from "../../lib/places.js";
import { openDialog } from "../common/dialog.js";
import { PathList } from "../common/file-changes.js";
import { toast } from "../common/toast.js";

/** @import { Session } from "../../lib/types.js" */

/** @param {Session} session */
export function confirmDelete(session) {
  async function action() {
    try {
      await erase(session, false);
    } catch (error) {
      if (!(error instanceof ApiError && error.code === "unmerged_work")) throw error;
      dialog.close();
      confirmLoss(session, error.paths);
    }
  }
  const files = session.worktree
    ? "Its worktree is removed, unless another session works in it."
    : "The files in its workspace stay as they are.";
  const text = [
    h(
      "p",
      {},
      h("strong", {}, titleOf(session)),
      " will be erased, with its history and its checkpoints. This cannot be undone.",
    ),
    h("p", { class: "hint" }, `${files} What it cost stays in the usage.`),
  ];
  const dialog = openDialog("Delete this session?", text, { confirm: "Delete", isDangerous: true, action });
}

/** @param {Session} session @param {string[]} paths */
function confirmLoss(session, paths) {
  const text = [
    h("div", {}, "Its worktree has changes that its parent does not have:", PathList(paths)),
    h("p", {}, "What is not committed will be lost. To keep it, cancel and merge the fork first."),
  ];
  const action = () => erase(session, true);
  openDialog("Delete work that is not merged?", text, {
    confirm: "Delete anyway",
    isDangerous: true,
    action,
  });
}

/** @param {Session} session @param {boolean} force */
async function erase(session, force) {
  const { forks, agent_files, branch } = await remove(url(sessionPath(session.id), { force: force || null }));
  if (currentPlace().sessionId === session.id) go("#/");
  sessionDeleted();
  const notes = [
    branch && `The branch ${unmasked(branch)} has commits, so it was kept.`,
    forks.length && `Some of its text lives on in ${counted(forks.length, "fork")}.`,
    agent_files.length && `The agent keeps its own copy: ${agent_files.join(", ")}`,
  ];
  toast(["Deleted.", ...notes].filter(Boolean).join(" "));
}
