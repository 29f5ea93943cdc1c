import { h } from "../../lib/dom.js";
import { counted, unmasked } from "../../lib/format.js";
import { Button } from "./button.js";

/** @typedef {{kind: "added" | "removed" | "same" | "gap" | "note", text: string, number?: number}} Line */

const LINES_AT_ONCE = 400;

/** The lines of a unified diff, numbered as they are in the side that has them. @param {string} patch */
export function linesOf(patch) {
  /** @type {Line[]} */
  const lines = [];
  let [before, after] = [0, 0];
  let isInHunk = false;
  /** @type {Record<string, Set<string>>} How the removed and the added lines end. */
  const ends = { "-": new Set(), "+": new Set() };
  const raws = patch.split("\n");
  for (const [index, raw] of raws.entries()) {
    const line = raw.replace(/\r$/, "");
    const hasEnd = !raws[index + 1]?.startsWith("\\");
    if (isInHunk && hasEnd) ends[line[0]]?.add(line === raw ? "LF" : "CRLF");
    const [hunk, text] = [/^@@ -(\d+)\S* \+(\d+)/.exec(line), line.slice(1)];
    if (hunk) {
      if (lines.length) lines.push({ kind: "gap", text: "⋯" });
      [before, after, isInHunk] = [Number(hunk[1]), Number(hunk[2]), true];
    } else if (line.startsWith("diff ")) isInHunk = false;
    else if (!isInHunk) continue;
    else if (line[0] === "\\") lines.push({ kind: "note", text: "No newline at the end of the file" });
    else if (line[0] === "+") lines.push({ kind: "added", text, number: after++ });
    else if (line[0] === "-") lines.push({ kind: "removed", text, number: before++ });
    else if (line[0] === " ") lines.push({ kind: "same", text, number: (before++, after++) });
  }
  const [[from, ...otherFrom], [to, ...otherTo]] = [ends["-"], ends["+"]];
  if (from && to && from !== to && !otherFrom.length && !otherTo.length)
    lines.unshift({ kind: "note", text: `Line ends change from ${from} to ${to}` });
  return lines;
}

/** One text in the place of another, where the file around them is not known. @param {string} before @param {string} after */
export function replacement(before, after) {
  /** @param {Line["kind"]} kind @param {string} text @returns {Line[]} */
  const side = (kind, text) =>
    (text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : []).map((text) => ({ kind, text }));
  return [...side("removed", before), ...side("added", after)];
}

/** @param {Line[]} lines */
export function Diff(lines) {
  const rows = h("div", { class: "diff-lines" });
  const more = Button("", showMore, { kind: "quiet small" });
  function showMore() {
    const start = rows.childElementCount;
    rows.append(...lines.slice(start, start + LINES_AT_ONCE).map(row));
    const left = lines.length - rows.childElementCount;
    more.textContent = `Show more (${counted(left, "line")} left)`;
    more.hidden = !left;
  }
  showMore();
  return h("div", { class: "diff" }, rows, more);
}

/** @param {Line} line */
function row({ kind, text, number }) {
  if (kind === "note") return h("div", { class: "diff-note" }, text);
  const tag = kind === "added" ? "ins" : kind === "removed" ? "del" : "span";
  return h("div", { class: `diff-line ${kind}`, "data-number": number }, h(tag, {}, unmasked(text)));
}
