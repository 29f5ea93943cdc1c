import { h, styled } from "../../lib/dom.js";

const COLOURS = 7;

/** @template {HTMLElement} Coloured @param {Coloured} element @param {number} index */
export const coloured = (element, index) =>
  styled(element, { colour: `var(--series-${Math.min(index, COLOURS - 1)})` });

/**
 * A bar of parts, and their legend.
 * @param {[string, number][]} parts
 * @param {(value: number) => string} format
 * @param {number | null} capacity What the whole bar stands for, if that is more than the parts.
 */
export function Shares(parts, format, capacity = null) {
  const whole = Math.max(
    1,
    capacity ?? 0,
    parts.reduce((sum, [, value]) => sum + value, 0),
  );
  const pieces = parts.map(
    ([, value], index) => value && styled(coloured(h("span"), index), { share: value / whole }),
  );
  const legend = parts.map(([label, value], index) =>
    h("li", {}, coloured(h("span", { class: "swatch" }), index), label, h("b", {}, format(value))),
  );
  return h(
    "div",
    { class: "shares" },
    h("div", { class: "shares-bar" }, pieces),
    h("ul", { class: "legend" }, legend),
  );
}
