import { h } from "../../lib/dom.js";

/**
 * A text with the matches of a search marked.
 * @param {string} whole
 * @param {[start: number, end: number][]} marks In code points.
 * @param {number} lead How many characters to keep before the first match. Twice as many are kept after the last.
 */
export function marked(whole, marks, lead = Infinity) {
  const characters = [...whole];
  /** @param {number} start @param {number} [end] */
  const text = (start, end) => characters.slice(start, end).join("");
  const start = Math.max(0, (marks[0]?.[0] ?? 0) - lead);
  const last = marks.at(-1)?.[1] ?? 0;
  const end = last + 2 * lead;
  const pieces = marks.flatMap(([from, to], index) => [
    text(marks[index - 1]?.[1] ?? start, from),
    h("mark", {}, text(from, to)),
  ]);
  return [start > 0 && "…\u2060", ...pieces, text(last, end), end < characters.length && "…"];
}
