import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { ignoreRepeats } from "../../lib/repeats.js";
import { attempt } from "./toast.js";

/** @import { IconName } from "../../lib/icons.js" */
/** @typedef {(button: HTMLButtonElement) => unknown} Action */

ignoreRepeats();

/**
 * While its action runs, it takes no second click. If that fails, a toast says why.
 * @param {string} label
 * @param {Action} action
 * @param {{icon?: IconName, kind?: string, title?: string}} options
 */
export function Button(label, action, options = {}) {
  const props = { type: "button", class: `button ${options.kind ?? ""}`, title: options.title };
  const button = h("button", props, options.icon && icon(options.icon), label && h("span", {}, label));
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await attempt(() => action(button));
    button.ariaBusy = null;
  });
  return button;
}

/** @param {IconName} name @param {string} label @param {Action} action */
export function IconButton(name, label, action, kind = "quiet") {
  const button = Button("", action, { icon: name, kind: `square ${kind}`, title: label });
  button.ariaLabel = label;
  return button;
}

/** @param {string} label @param {() => string} text */
export function CopyButton(label, text) {
  return IconButton("copy", label, async (button) => {
    if (!navigator.clipboard) throw new Error("The browser allows copying only over HTTPS or on localhost.");
    await navigator.clipboard.writeText(text());
    button.replaceChildren(icon("check"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
}
