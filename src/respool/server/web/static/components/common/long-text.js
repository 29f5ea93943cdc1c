import { h } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { Button } from "./button.js";

const CHARACTERS_AT_ONCE = 50_000;

// The colour codes that commands print.
const ESCAPES = /\x1b\[[0-9;?]*[a-zA-Z]/g;

/** Text as it is. A megabyte of it would stall the browser, so it comes in parts. @param {string} text */
export function LongText(text, kind = "output") {
  const whole = text.replace(ESCAPES, "");
  if (whole.length <= CHARACTERS_AT_ONCE) return h("pre", { class: kind }, whole);
  const block = h("pre", { class: kind });
  const more = Button("", showMore, { kind: "quiet small" });
  let shown = 0;
  function showMore() {
    shown = Math.min(whole.length, Math.max(CHARACTERS_AT_ONCE, 4 * shown));
    block.textContent = whole.slice(0, shown);
    more.textContent = `Show more (${counted(whole.length - shown, "character")} left)`;
    more.hidden = shown === whole.length;
  }
  showMore();
  return h("div", {}, block, more);
}
