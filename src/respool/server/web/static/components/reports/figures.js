import { h } from "../../lib/dom.js";

/** @import { Child } from "../../lib/dom.js" */

/** @param {[label: string, value: string, note?: string][]} figures */
export function Figures(figures) {
  const tiles = figures.map(([label, value, note]) =>
    h(
      "div",
      { class: "card" },
      h("dt", {}, label),
      h("dd", {}, value),
      note && h("dd", { class: "hint" }, note),
    ),
  );
  return h("dl", { class: "figures" }, tiles);
}

/** @param {string} title @param {Child} content @param {Child} [control] */
export const Card = (title, content, control) =>
  h("section", { class: "card" }, h("div", { class: "row" }, h("h2", {}, title), control), content);
