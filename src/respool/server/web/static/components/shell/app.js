import { fill, h } from "../../lib/dom.js";
import { currentPlace, go } from "../../lib/places.js";
import { BudgetsPage } from "../access/budgets-page.js";
import { KeysPage } from "../access/keys-page.js";
import { PairingsPage } from "../access/pairings-page.js";
import { empty } from "../common/states.js";
import { ImportPage } from "../reports/import-page.js";
import { StoragePage } from "../reports/storage-page.js";
import { UsagePage } from "../reports/usage-page.js";
import { WhyPage } from "../reports/why-page.js";
import { SchedulesPage } from "../schedules/schedules-page.js";
import { NewSessionPage } from "../session/new-session-page.js";
import { SessionPage } from "../session/session-page.js";
import { ComparisonPage } from "../worktrees/comparison-page.js";
import { callForAttention } from "./attention.js";
import { Sidebar } from "./sidebar.js";
import { TopBar, showDrawer } from "./top-bar.js";

/** @import { Setup } from "../../lib/types.js" */

/** @param {Setup} setup */
export function App(setup) {
  const sidebar = Sidebar(setup);
  const main = h("main", {});
  let leaving = new AbortController();

  function show() {
    leaving.abort();
    leaving = new AbortController();
    showDrawer(false);
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    fill(main, pageAt(setup, leaving.signal));
    sidebar.markPlace();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === "Escape") showDrawer(false);
    if (!(event.ctrlKey || event.metaKey)) return;
    const key = `${event.shiftKey ? "shift " : ""}${event.key.toLowerCase()}`;
    if (key === "k") sidebar.search();
    else if (key === "shift o") go("#/");
    else return;
    event.preventDefault();
  }

  addEventListener("hashchange", show);
  addEventListener("keydown", onkeydown);
  show();
  callForAttention();
  return h(
    "div",
    { class: "app" },
    sidebar.element,
    h("div", { class: "scrim", onclick: () => showDrawer(false) }),
    main,
  );
}

/** @param {Setup} setup @param {AbortSignal} signal Aborts when the user goes elsewhere. */
function pageAt(setup, signal) {
  const { page, sessionId, entryId } = currentPlace();
  if (page === "sessions" && sessionId) return SessionPage(setup, sessionId, entryId, signal);
  if (page === "compare" && sessionId) return ComparisonPage(sessionId, signal);
  if (page === "usage") return UsagePage();
  if (page === "schedules") return SchedulesPage(setup, signal);
  if (page === "why" && !setup.key?.is_chat_only) return WhyPage(setup);
  if (!setup.key) {
    if (page === "storage") return StoragePage();
    if (page === "import") return ImportPage();
    if (page === "keys") return KeysPage(setup);
    if (page === "budgets") return BudgetsPage();
    if (page === "pairings") return PairingsPage();
  }
  if (!page) return NewSessionPage(setup);
  const home = h("a", { class: "button", href: "#/" }, "Start a session");
  const cause = setup.key
    ? "The link may be incomplete, or need more than your key allows."
    : "The link may be incomplete.";
  return [TopBar("Not found"), empty("question", "There is no such page", cause, home)];
}
