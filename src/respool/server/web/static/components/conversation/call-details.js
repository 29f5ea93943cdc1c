import { describe } from "../../lib/calls.js";
import { h } from "../../lib/dom.js";
import { unmasked } from "../../lib/format.js";
import { Diff, linesOf, replacement } from "../common/diff.js";
import { LongText } from "../common/long-text.js";

/**
 * What a call asks for: its command, its changes to files, and all its other arguments.
 * @param {string} text The arguments.
 * @param {string | null} [shellLine] The command, if the server has named it.
 */
export function CallDetails(text, shellLine) {
  const { command, edits, rest } = describe(text);
  const line = shellLine ?? command;
  const needsNames = edits.some((edit) => edit.note || edit.path !== edits[0].path);
  return h(
    "div",
    { class: "fold-body" },
    line && LongText(unmasked(line), "output command"),
    edits.flatMap((edit) => [
      needsNames && h("small", {}, unmasked(`${edit.path}${edit.note ? ` (${edit.note})` : ""}`)),
      change(edit),
    ]),
    rest && rest !== "{}" && LongText(unmasked(rest)),
  );
}

/** @param {import("../../lib/calls.js").Edit} edit */
function change({ before = "", after = "", patch }) {
  const lines = patch ? linesOf(patch) : replacement(before, after);
  return lines.length ? Diff(lines) : patch && LongText(unmasked(patch));
}
