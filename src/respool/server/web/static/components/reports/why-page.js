import { get, url } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { agentName, counted, dollars, moment, unmasked } from "../../lib/format.js";
import { go, sessionLink } from "../../lib/places.js";
import { Button } from "../common/button.js";
import { showingItsEnd } from "../common/path-field.js";
import { empty, loadInto, notice } from "../common/states.js";
import { TopBar } from "../shell/top-bar.js";
import { Card } from "./figures.js";

/** @import { Notice } from "../../lib/types.js" */

/**
 * @typedef {{start: number, origin: string, turn: number | null, text: string[]}} Lines
 * @typedef {{path: string, lines: Lines[], turns: Turn[], warnings: Notice[]}} Answer
 *
 * @typedef {object} Turn
 * @property {string | null} session_id
 * @property {string | null} session_title
 * @property {string | null} entry_id
 * @property {string | null} prompt
 * @property {string} agent
 * @property {string | null} model
 * @property {number} created_at
 * @property {string | null} cost_usd
 * @property {number} calls_without_price
 * @property {string} change
 * @property {string | null} renamed_from
 * @property {number | null} line_count
 * @property {boolean} rolled_back
 * @property {Notice[]} notes
 */

const LINES_AT_ONCE = 1000;
const WITH_LINES = /^(.+):(\d{1,9})(?:-(\d{1,9}))?$/s;

/** @type {Record<string, string>} */
const NO_TURN = { no_run: "No run wrote this", unknown: "Author unknown" };

/** @param {string} path @param {{line?: string, end_line?: string}} lines */
export const whyLink = (path, lines = {}) => url("#/why/", { path, ...lines });

/** The turns behind the file that the address names. @param {import("../../lib/types.js").Setup} setup */
export function WhyPage(setup) {
  const query = Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));
  const { path, line, end_line } = query;
  const range = [line, end_line].filter(Boolean).join("-");
  const typed = h("input", {
    value: path && (range || WITH_LINES.test(path) ? `${path}:${range}` : path),
    placeholder: "src/app.py:42",
    "aria-label": "File",
    required: true,
    spellcheck: "false",
    autocapitalize: "off",
  });

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const [, name, line, end_line] = WITH_LINES.exec(typed.value) ?? [];
    const link = whyLink(name ?? typed.value.replace(/:$/, ""), { line, end_line });
    if (link === location.hash) load();
    else go(link);
  }

  const body = h("div", { class: "why-answer" });
  const load = () => loadInto(body, async () => answer(await get("api/why", { path, line, end_line })));
  const start = setup.roots[0] ? ` A relative one starts at ${setup.roots[0]}.` : "";
  const help = `Type a file’s path, with :LINE or :FROM-TO for a part of it.${start}`;
  const ask = h("button", { class: "button primary" }, "Look up");
  const form = h("form", { class: "why-form", onsubmit }, showingItsEnd(typed), ask);
  const content = path ? load() : empty("question", "Which turn wrote this?", help);
  return [TopBar("Why"), h("div", { class: "scroll" }, h("div", { class: "report" }, form, content))];
}

/** @param {Answer} found */
function answer({ lines, turns, warnings }) {
  const none = h(
    "p",
    { class: "hint" },
    `No recorded turn ${lines.length ? "wrote this" : "changed this file"}.`,
  );
  return [
    ...warnings.map((warning) => notice("warning", "alert", warning.message)),
    lines.length && listing(lines, turns),
    Card("Turns", turns.length ? h("ol", { class: "why-turns" }, turns.map(turnRow)) : none),
  ];
}

/** @param {Lines[]} ranges @param {Turn[]} turns */
function listing(ranges, turns) {
  const waiting = ranges.flatMap(inPieces);
  const rows = h("div", {});
  const more = Button("Show more lines", showMore, { kind: "quiet small" });
  function showMore() {
    for (let count = 0; count < LINES_AT_ONCE && rows.childElementCount < waiting.length;) {
      const range = waiting[rows.childElementCount];
      rows.append(rangeRow(range, turns));
      count += range.text.length;
    }
    more.hidden = rows.childElementCount === waiting.length;
  }
  showMore();
  return h("div", { class: "why-lines" }, rows, more);
}

/** @param {Lines} range */
function inPieces(range) {
  return Array.from({ length: Math.ceil(range.text.length / LINES_AT_ONCE) }, (_, piece) => {
    const from = piece * LINES_AT_ONCE;
    return { ...range, start: range.start + from, text: range.text.slice(from, from + LINES_AT_ONCE) };
  });
}

/** @param {Lines} range @param {Turn[]} turns */
function rangeRow({ start, origin, turn: index, text }, turns) {
  const turn = index === null ? null : turns[index];
  const doubts = turn?.notes.filter((note) => note.code !== "merged").map((note) => note.message) ?? [];
  const author = turn && [
    number(index ?? 0),
    promptOf(turn),
    doubts.length && h("span", { class: "badge", title: doubts.join(" ") }, "see note"),
  ];
  const code = text.map((line, at) => h("div", { "data-number": start + at }, h("code", {}, unmasked(line))));
  return h(
    "div",
    { class: "why-range" },
    h("div", { class: "why-author" }, author ?? NO_TURN[origin]),
    h("div", { class: "why-code" }, code),
  );
}

/** @param {Turn} turn @param {number} index */
function turnRow(turn, index) {
  const facts = [
    agentName(turn.agent),
    turn.model,
    moment(turn.created_at),
    costOf(turn),
    turn.renamed_from ? `renamed from ${unmasked(turn.renamed_from)}` : turn.change,
    turn.line_count !== null && (turn.line_count ? counted(turn.line_count, "line") : "none of these lines"),
    turn.rolled_back && "rewound",
    turn.session_title && `in “${turn.session_title}”`,
  ];
  return h(
    "li",
    {},
    number(index),
    h(
      "div",
      {},
      promptOf(turn),
      h("p", { class: "hint" }, facts.filter(Boolean).join(" · ")),
      turn.notes.map((note) => h("p", { class: "why-note" }, note.message.replaceAll("`", ""))),
    ),
  );
}

/** @param {number} index */
const number = (index) => h("span", { class: "badge" }, `${index + 1}`);

/** A turn that was rewound has no place in its conversation, so it leads to the session. @param {Turn} turn */
function promptOf({ session_id, entry_id, prompt, rolled_back }) {
  if (!session_id) return h("span", { class: "why-prompt" }, "A deleted session");
  const href = sessionLink(session_id, (!rolled_back && entry_id) || undefined);
  return h("a", { class: "why-prompt", href, title: prompt }, prompt || "A turn without a prompt");
}

/** @param {Turn} turn */
function costOf({ cost_usd, calls_without_price }) {
  if (cost_usd === null) return "cost unknown";
  return `${dollars(cost_usd)}${calls_without_price ? ", and calls without a price" : ""}`;
}
