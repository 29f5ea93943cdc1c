// What stands in for content that is empty, on its way, or not to be had.

import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { Button } from "./button.js";
import { messageIn } from "./toast.js";

/** @import { Child } from "../../lib/dom.js" */
/** @import { IconName } from "../../lib/icons.js" */

/** @param {IconName} name @param {string} title @param {string} text @param {Child} [action] */
export function empty(name, title, text, action) {
  return h("div", { class: "empty" }, icon(name), h("h2", {}, title), h("p", {}, text), action);
}

/** @param {unknown} error @param {() => unknown} retry */
export function problem(error, retry) {
  return notice("danger", "alert", messageIn(error), Button("Try again", retry, { kind: "small" }));
}

/** @param {"plain" | "warning" | "danger"} tone @param {IconName} name @param {Child} text @param {...Child} actions */
export function notice(tone, name, text, ...actions) {
  const props = { class: `notice ${tone}`, role: tone === "danger" && "alert" };
  return h("div", props, icon(name), h("div", { class: "notice-text" }, text), ...actions);
}

export const spinner = (label = "Loading") =>
  h("span", { class: "spinner", role: "img", "aria-label": label });

/** @type {WeakMap<Element, object>} */
const latestLoad = new WeakMap();

/**
 * Fills `parent` with what `load` gives, or with why it failed. Of overlapping loads, the last counts.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {() => Promise<Child>} load
 */
export function loadInto(parent, load) {
  const mine = {};
  latestLoad.set(parent, mine);
  if (!parent.firstChild) fill(parent, h("div", { class: "loading" }, spinner()));
  parent.ariaBusy = "true";
  load()
    .catch((error) => problem(error, () => loadInto(parent, load)))
    .then((content) => {
      if (latestLoad.get(parent) === mine) fill(parent, content).ariaBusy = null;
    });
  return parent;
}
