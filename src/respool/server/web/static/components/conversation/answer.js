// The text of an answer. Markdown would eat the backslashes, asterisks and indentation of JSON.

import { h } from "../../lib/dom.js";
import { LongText } from "../common/long-text.js";
import { LiveMarkdown, Markdown } from "../common/markdown.js";

// An object with a key, or a list of anything. `[1] Smith` and `[a link](…)` are prose.
const JSON_START = /^[\s[]*(\{\s*("|\}|$)|\[\s*("|$|(-?\d[\d.eE+-]*|true|false|null)\s*,))/;
const START_LENGTH = 200;

/** @param {string} text */
const startsAsJson = (text) => JSON_START.test(text.slice(0, START_LENGTH));

/** JSON with a flaw, or several values, count too: that is when its exact text matters most. @param {string} text */
const isJson = (text) => startsAsJson(text) && /[}\]]$/.test(text.trimEnd());

/** @param {string} text @param {boolean} isWhole */
export function Answer(text, isWhole) {
  const isVerbatim = isWhole ? isJson(text) : startsAsJson(text);
  return isVerbatim ? h("div", { class: "markdown" }, LongText(text, "output json")) : Markdown(text);
}

/** An answer that grows. `update` returns the element that shows it. */
export function LiveAnswer() {
  const markdown = LiveMarkdown();
  const verbatim = h("pre", { class: "output json" });
  const json = h("div", { class: "markdown" }, verbatim);

  /** @param {string} text */
  function update(text) {
    if (!startsAsJson(text)) {
      markdown.update(text);
      return markdown.element;
    }
    if (verbatim.textContent !== text) verbatim.textContent = text;
    return json;
  }
  return { update };
}
