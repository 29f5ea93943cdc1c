import { h, redrawing } from "../../lib/dom.js";
import { folderName, sourceOf, titleOf } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { sessionLink } from "../../lib/places.js";
import { Button } from "../common/button.js";
import { MenuButton } from "../common/menu.js";
import { TopBar, nameTab } from "../shell/top-bar.js";
import { sessionActions } from "./actions.js";
import { openCompact } from "./compact-dialog.js";
import { openFork } from "./fork-dialog.js";
import { SANDBOX_HINTS } from "./sandbox-field.js";

/** @import { Session } from "../../lib/types.js" */

/** @param {import("./session-page.js").Stage} stage @param {ReturnType<typeof import("./panel.js").Panel>} panel */
export function Header(stage, panel) {
  const { live } = stage;
  const heading = h("div", { class: "heading" });
  const redraw = redrawing(heading);
  const history = Button("History", () => panel.toggle("history"), {
    icon: "branch",
    kind: "quiet collapsing",
  });
  const context = Button("Context", () => panel.toggle("context"), {
    icon: "thought",
    kind: "quiet collapsing",
  });
  const menu = MenuButton("Session actions", () => [
    { label: "Fork", icon: "branch", action: () => openFork(stage, null) },
    { label: "Compact", icon: "compact", action: () => openCompact(live) },
    ...(live.session ? sessionActions(live.session) : []),
  ]);

  function update() {
    const session = live.session;
    if (!session) return;
    nameTab(`${session.status === "waiting" ? "Needs you: " : ""}${titleOf(session)}`);
    // An agent in its own terminal has none.
    const sandbox = session.workspace && !live.activeRun?.recorded ? session.sandbox : "off";
    redraw([session.title, session.archived, session.workspace, session.user, sandbox], () => [
      h("h1", { title: session.title }, titleOf(session)),
      facts(session, sandbox),
    ]);
    history.ariaPressed = `${panel.shown() === "history"}`;
    context.ariaPressed = `${panel.shown() === "context"}`;
  }
  return { element: TopBar(heading, history, context, menu), update };
}

/** @param {Session} session @param {string} sandbox */
function facts(session, sandbox) {
  return h(
    "div",
    { class: "facts" },
    h("span", {}, sourceOf(session)),
    session.workspace &&
      h(
        "span",
        { class: "folder", title: session.workspace },
        icon("folder"),
        h("span", { class: "path-end" }, folderName(session)),
      ),
    sandbox !== "off" &&
      h(
        "span",
        { class: "badge", title: `In the turns that Respool runs: ${SANDBOX_HINTS[sandbox]}` },
        icon("shield"),
        sandbox === "offline" ? "Offline sandbox" : "Sandbox",
      ),
    session.user && h("span", { title: session.user }, `For ${session.user}`),
    session.parent_id && h("a", { href: sessionLink(session.parent_id) }, icon("branch"), "Parent session"),
    session.child_of &&
      h("a", { href: sessionLink(session.child_of.session_id) }, icon("branch"), "Works for another session"),
    session.archived && h("span", { class: "badge" }, "Archived"),
  );
}
