import { h } from "../../lib/dom.js";
import { IconButton } from "../common/button.js";

/** @import { Child } from "../../lib/dom.js" */

/** On a narrow screen, the sidebar is a drawer. @param {boolean} isOpen */
export const showDrawer = (isOpen) => document.documentElement.classList.toggle("drawer-open", isOpen);

let [tabName, tabMark] = [document.title, ""];

/** @param {string} title */
export function nameTab(title) {
  tabName = `${title} · Respool`;
  document.title = tabMark + tabName;
}

/** @param {number} count How many sessions have news. */
export function markTab(count) {
  tabMark = count ? `(${count}) ` : "";
  document.title = tabMark + tabName;
}

/** @param {string | HTMLElement} heading @param {...Child} controls */
export function TopBar(heading, ...controls) {
  if (typeof heading === "string") nameTab(heading);
  return h(
    "header",
    { class: "top-bar" },
    IconButton("menu", "Show sessions", () => showDrawer(true), "quiet drawer-button"),
    typeof heading === "string" ? h("div", { class: "heading" }, h("h1", {}, heading)) : heading,
    ...controls,
  );
}
