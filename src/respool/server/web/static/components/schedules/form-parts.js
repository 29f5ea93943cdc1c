// What the form of a schedule is laid out with.

import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { Segments } from "../common/fields.js";

/** @import { Child } from "../../lib/dom.js" */
/** @typedef {{element: HTMLElement, read: () => object}} Part Fields that are sent together. `read` gives them as the API takes them. */

/** @param {...Child} fields */
export const Pair = (...fields) => h("div", { class: "field-pair" }, ...fields);

/** Fields that few need. It opens if one of them is refused. @param {string} title @param {boolean} open @param {...Child} fields */
export function Group(title, open, ...fields) {
  const element = h(
    "details",
    { class: "fold more-fields", open },
    h("summary", {}, title, icon("chevron")),
    h("div", { class: "field-group" }, ...fields),
  );
  element.addEventListener("invalid", () => (element.open = true), { capture: true });
  return element;
}

/**
 * One of several parts. The others are hidden, and need not be filled in.
 * @param {string} label
 * @param {string} chosen
 * @param {Record<string, Part>} parts By their labels.
 * @returns {Part}
 */
export function Either(label, chosen, parts) {
  const names = Object.keys(parts);
  const sets = names.map((name) => h("fieldset", { class: "field-group" }, parts[name].element));

  /** @param {string} name */
  function choose(name) {
    chosen = name;
    sets.forEach((set, index) => (set.hidden = set.disabled = names[index] !== name));
  }

  choose(chosen);
  const choices = Segments(
    label,
    names.map((name) => [name, name]),
    chosen,
    choose,
  );
  return { element: h("div", { class: "field-group" }, choices, sets), read: () => parts[chosen].read() };
}

/** @param {Record<string, unknown>} values */
export const withoutNulls = (values) =>
  Object.fromEntries(Object.entries(values).filter(([, value]) => value !== null));
