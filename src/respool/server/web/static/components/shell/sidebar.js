import { remove } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { areNotificationsOn, toggleNotifications } from "../../lib/notifications.js";
import { THEMES, applyTheme, currentTheme } from "../../lib/theme.js";
import { capitalised } from "../../lib/format.js";
import { forgetDrafts } from "../../state/draft.js";
import { Select } from "../common/fields.js";
import { MenuButton } from "../common/menu.js";
import { Logo } from "./logo.js";
import { SearchHits } from "./search-hits.js";
import { FILTERS, SessionList } from "./session-list.js";
import { showDrawer } from "./top-bar.js";

const TYPING_PAUSE_MS = 200;

/** @param {import("../../lib/types.js").Setup} setup */
export function Sidebar(setup) {
  const list = SessionList(markPlace);
  const hits = SearchHits();
  const labels = Object.fromEntries(Object.entries(FILTERS).map(([name, filter]) => [name, filter.label]));
  const filter = Select(labels, { class: "bare", "aria-label": "Which sessions to list", onchange: look });
  const words = h("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search sessions and messages",
    maxlength: 1000,
    oninput,
  });
  const user = h("input", {
    type: "search",
    placeholder: "End user",
    "aria-label": "End user to list",
    hidden: true,
    oninput,
  });
  let timer = 0;

  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(look, TYPING_PAUSE_MS);
  }

  function look() {
    user.hidden = filter.value !== "user";
    const endUser = user.hidden ? null : user.value || null;
    list.show(filter.value, words.value.trim(), endUser);
    hits.show(words.value.trim(), endUser);
  }

  const why =
    !setup.key?.is_chat_only &&
    h("a", { class: "button quiet small why-entry", href: "#/why" }, "Why this line?");
  const element = h(
    "nav",
    { class: "sidebar", "aria-label": "Sessions" },
    h("div", { class: "brand", title: `Version ${setup.version}` }, Logo(), "Respool", why),
    h(
      "a",
      { class: "button new-session", href: "#/", onclick: () => showDrawer(false) },
      icon("plus"),
      "New session",
    ),
    h("div", { class: "search" }, icon("search"), words),
    h(
      "div",
      { class: "row list-head" },
      filter,
      !setup.key && h("a", { class: "button quiet small", href: "#/import" }, icon("download"), "Import"),
    ),
    user,
    h("div", { class: "sidebar-scroll" }, list.element, hits.element),
    h(
      "footer",
      {},
      h(
        "div",
        { class: "places" },
        placeLink("schedules", "clock"),
        placeLink("usage", "chart"),
        ...(setup.key ? [signedInAs(setup.key.name)] : operatorsLinks()),
      ),
      MenuButton("Preferences", preferences, "settings"),
    ),
  );

  function markPlace() {
    for (const link of element.querySelectorAll("a:not(.new-session)")) {
      link.ariaCurrent = `${location.hash}/`.startsWith(`${link.getAttribute("href")}/`) ? "page" : null;
    }
  }

  function search() {
    showDrawer(true);
    words.select();
  }

  return { element, markPlace, search };
}

/** @param {string} page @param {import("../../lib/icons.js").IconName} name */
const placeLink = (page, name) =>
  h("a", { class: "button quiet", href: `#/${page}` }, icon(name), capitalised(page));

const operatorsLinks = () => [
  placeLink("storage", "disk"),
  placeLink("keys", "key"),
  placeLink("budgets", "gauge"),
  placeLink("pairings", "shield"),
];

/** @param {string} name */
const signedInAs = (name) =>
  h(
    "small",
    { class: "signed-in", title: `Signed in with the key ${name}` },
    icon("key"),
    h("span", {}, name),
  );

/** @returns {import("../common/menu.js").MenuItem[]} */
function preferences() {
  const themes = THEMES.map((theme) => ({
    label: `${capitalised(theme)} theme`,
    icon: theme === currentTheme() ? /** @type {const} */ ("check") : undefined,
    action: () => applyTheme(theme),
  }));
  const notifications = {
    label: areNotificationsOn() ? "Turn notifications off" : "Turn notifications on",
    action: toggleNotifications,
  };
  return [...themes, notifications, { label: "Sign out", icon: "leave", action: signOut }];
}

async function signOut() {
  // A browser that can keep no attachments must still be signed out.
  try {
    await forgetDrafts();
  } finally {
    await remove("web/sign-in");
    location.reload();
  }
}
