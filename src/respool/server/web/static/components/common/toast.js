import { h } from "../../lib/dom.js";

const SHOWN_MS = 6000;

/** @param {unknown} error */
export const messageIn = (error) => (error instanceof Error ? error.message : `${error}`);

/** @param {string} text @param {"status" | "alert"} role */
export function toast(text, role = "status") {
  document.querySelector(".toast")?.remove();
  /** @type {HTMLElement} */
  const element = h(
    "div",
    { class: "toast", role, popover: "manual", onclick: () => element.remove() },
    text,
  );
  document.body.append(element);
  element.showPopover();
  setTimeout(() => element.remove(), SHOWN_MS);
}

/** Does something for the user, and tells them if it fails. @param {() => unknown} action */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(messageIn(error), "alert");
  }
}
