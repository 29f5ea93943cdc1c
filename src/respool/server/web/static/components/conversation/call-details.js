import { describe } from "../../lib/calls.js";
import { unmasked } from "../../lib/format.js";
import { Diff, linesOf, replacement } from "../common/diff.js";
import { LongText } from "../common/long-text.js";

/** What a call asks for: its command, its change to a file, or else its arguments. @param {string} text The arguments. */
export function CallDetails(text) {
  const { command, before, after, patch, pretty } = describe(text);
  if (command) return Command(command);
  const lines = patch ? linesOf(patch) : after === undefined ? [] : replacement(before ?? "", after);
  return lines.length ? Diff(lines) : LongText(unmasked(pretty));
}

/** @param {string} command */
export const Command = (command) => LongText(unmasked(command), "output command");
