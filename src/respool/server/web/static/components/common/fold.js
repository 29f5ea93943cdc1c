import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { loadInto } from "./states.js";

/** @import { Child } from "../../lib/dom.js" */

/**
 * One line that opens. What is behind it is made, or fetched, only then.
 * @param {string} kind
 * @param {Child} line
 * @param {() => Child | Promise<Child>} content
 */
export function Fold(kind, line, content) {
  const body = h("div", { class: "fold-body" });
  const element = h("details", { class: `fold ${kind}` }, h("summary", {}, line, icon("chevron")), body);
  const load = () => element.open && loadInto(body, async () => content());
  element.addEventListener("toggle", () => body.firstChild || load());
  return Object.assign(element, { reload: () => load() || body.replaceChildren() });
}
