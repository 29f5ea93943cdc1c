// What can be done to a session from its menu, in the list and on its page.

import { patch, remove, sessionPath, url } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { counted, titleOf } from "../../lib/format.js";
import { currentPlace, go, sessionsChanged } from "../../lib/places.js";
import { openDialog } from "../common/dialog.js";
import { Field } from "../common/fields.js";
import { toast } from "../common/toast.js";

/** @import { Session } from "../../lib/types.js" */

/** @param {Session} session @param {object} changes */
export const change = (session, changes) => patch(sessionPath(session.id), changes).then(sessionsChanged);

/** @param {Session} session @returns {import("../common/menu.js").MenuItem[]} */
export function sessionActions(session) {
  return [
    { label: "Rename", icon: "edit", action: () => rename(session) },
    {
      label: session.pinned ? "Unpin" : "Pin",
      icon: "pin",
      action: () => change(session, { pinned: !session.pinned }),
    },
    {
      label: session.archived ? "Unarchive" : "Archive",
      icon: "archive",
      action: () => change(session, { archived: !session.archived }),
    },
    { label: "Export as Markdown", icon: "download", action: () => download(session, "markdown") },
    { label: "Export as JSONL", icon: "download", action: () => download(session, "jsonl") },
    { label: "Delete", icon: "trash", isDangerous: true, action: () => confirmDelete(session) },
  ];
}

/** @param {Session} session */
function rename(session) {
  const title = h("input", { value: session.title, required: true, maxlength: 1000 });
  const action = () => change(session, { title: title.value.trim() || null });
  openDialog("Rename session", Field("Title", title), { confirm: "Rename", action });
  title.select();
}

/** @param {Session} session @param {string} format */
function download(session, format) {
  h("a", { href: url(`${sessionPath(session.id)}/export`, { format }), download: true }).click();
}

/** @param {Session} session */
function confirmDelete(session) {
  async function action() {
    const { forks, agent_files } = await remove(sessionPath(session.id));
    if (currentPlace().sessionId === session.id) go("#/");
    sessionsChanged();
    const notes = [
      forks.length && `Some of its text lives on in ${counted(forks.length, "fork")}.`,
      agent_files.length && `The agent keeps its own copy: ${agent_files.join(", ")}`,
    ];
    toast(["Deleted.", ...notes].filter(Boolean).join(" "));
  }
  const text = [
    h(
      "p",
      {},
      h("strong", {}, titleOf(session)),
      " will be erased, with its history and its checkpoints. This cannot be undone.",
    ),
    h(
      "p",
      { class: "hint" },
      "The files in its workspace stay as they are, and what it cost stays in the usage.",
    ),
  ];
  openDialog("Delete this session?", text, { confirm: "Delete", isDangerous: true, action });
}
