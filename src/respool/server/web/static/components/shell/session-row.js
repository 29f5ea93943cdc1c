import { h } from "../../lib/dom.js";
import { age, folderName, sourceOf, titleOf } from "../../lib/format.js";
import { sessionLink } from "../../lib/places.js";
import { MenuButton } from "../common/menu.js";
import { sessionActions } from "../session/actions.js";
import { marked } from "./marks.js";
import { showDrawer } from "./top-bar.js";

/** @import { Session } from "../../lib/types.js" */

const STATUSES = { idle: "", queued: "Queued", running: "Working", waiting: "Needs you" };

/** All that a row shows or acts on. @param {Session} session */
export function rowState(session) {
  return JSON.stringify([
    session.id,
    session.title,
    session.title_marks,
    session.status,
    session.held,
    session.pinned,
    session.archived,
    session.workspace,
    session.user,
    age(session.updated_at),
  ]);
}

/** @param {Session} session */
export function SessionRow(session) {
  const isUsual =
    session.origin === "native" && session.agent === "builtin" && !session.imported_from && !session.worktree;
  const facts = [
    session.archived && "Archived",
    !isUsual && sourceOf(session),
    session.user,
    folderName(session),
  ].filter(Boolean);
  const status = session.status === "queued" && session.held ? "On hold" : STATUSES[session.status];
  const link = h(
    "a",
    { href: sessionLink(session.id), title: titleOf(session), onclick: () => showDrawer(false) },
    h("span", { class: "row-title" }, marked(titleOf(session), session.title_marks)),
    h(
      "small",
      {},
      status && h("span", { class: `status ${session.status}` }, status),
      facts.length && h("span", { class: "row-facts" }, facts.join(" · ")),
      h("span", {}, facts.length && "\u00a0· ", age(session.updated_at)),
    ),
  );
  return h(
    "div",
    { class: "session-row" },
    link,
    MenuButton(`Actions for ${titleOf(session)}`, () => sessionActions(session)),
  );
}
