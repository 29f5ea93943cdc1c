// What a run is doing just now: a command's output, and a retry.

import { fill, h } from "../../lib/dom.js";
import { inWords } from "../../lib/errors.js";
import { notice } from "../common/states.js";

const TICK_MS = 250;

/** The end of a running command's output. It is hidden while there is none. */
export function LiveOutput() {
  const lines = h("pre");
  const element = h(
    "div",
    { class: "output live-output", "aria-label": "Output so far", role: "group" },
    lines,
  );

  /** @param {string} text */
  function update(text) {
    element.hidden = !text;
    if (lines.textContent !== text) lines.textContent = text;
  }
  return { element, update };
}

/** Counts down for as long as it is on the page. @param {import("../../state/progress.js").Retry} retry */
export function RetryLine({ reason, attempt, maxAttempts, dueAt }) {
  const when = h("span", { "aria-live": "off" });
  const which = `Retry ${attempt}${maxAttempts ? ` of ${maxAttempts}` : ""}`;
  const element = notice("warning", "alert", [
    h("strong", {}, which, when, ". "),
    inWords({ message: reason }),
  ]);
  element.classList.add("retry");
  element.role = "status";

  function tick() {
    if (dueAt === null) return;
    const seconds = Math.ceil((dueAt - performance.now()) / 1000);
    fill(when, seconds > 0 ? ` in ${seconds} s` : " is under way");
    if (seconds > 0) setTimeout(() => element.isConnected && tick(), TICK_MS);
  }
  tick();
  return element;
}
