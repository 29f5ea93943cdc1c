// What can be done to a session from its menu, in the list and on its page.

import { patch, sessionPath, url } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { sessionsChanged } from "../../lib/places.js";
import { openDialog } from "../common/dialog.js";
import { Field } from "../common/fields.js";
import { openEraseUser } from "../conversation/erase-dialog.js";
import { confirmDelete } from "./delete-dialog.js";

/** @import { Session } from "../../lib/types.js" */

/** @param {Session} session @param {object} changes */
export const change = (session, changes) => patch(sessionPath(session.id), changes).then(sessionsChanged);

/** @param {Session} session @returns {(import("../common/menu.js").MenuItem | false)[]} */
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
    {
      label: "Export as Markdown",
      icon: "download",
      action: () => download(session, { format: "markdown" }),
    },
    { label: "Export as JSONL", icon: "download", action: () => download(session, { format: "jsonl" }) },
    Boolean(session.workspace) && {
      label: "Export with snapshots",
      icon: "download",
      action: () => download(session, { format: "jsonl", snapshots: true }),
    },
    { label: "Delete", icon: "trash", isDangerous: true, action: () => confirmDelete(session) },
    Boolean(session.user) && {
      label: "Erase its end user",
      icon: "trash",
      isDangerous: true,
      action: () => openEraseUser(session.user ?? ""),
    },
  ];
}

/** @param {Session} session */
function rename(session) {
  const title = h("input", { value: session.title, required: true, maxlength: 1000 });
  const action = () => change(session, { title: title.value.trim() || null });
  openDialog("Rename session", Field("Title", title), { confirm: "Rename", action });
  title.select();
}

/** @param {Session} session @param {import("../../lib/api.js").Query} query */
function download(session, query) {
  h("a", { href: url(`${sessionPath(session.id)}/export`, query), download: true }).click();
}
