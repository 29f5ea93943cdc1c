import { h } from "../../lib/dom.js";
import { unmasked } from "../../lib/format.js";
import { whyLink } from "../reports/why-page.js";
import { Button } from "./button.js";
import { Diff, linesOf } from "./diff.js";
import { Fold } from "./fold.js";

/** @import { FileChange } from "../../lib/types.js" */

const FILES_AT_ONCE = 100;
const OPEN_UP_TO = 3;
const PATHS_AT_ONCE = 20;

/** @type {Record<string, string>} */
const BADGES = { create: "added", added: "added", delete: "deleted", deleted: "deleted" };

/** @type {Record<string, string>} */
const WHY_UNCOVERED = {
  not_held: "what no snapshot holds, such as dependencies, build output and large files",
  hard_link: "the other hard links to these files, which keep the content that they have now",
  outside_workspace: "what lies outside the workspace",
};

/**
 * @param {FileChange[]} files
 * @param {string[]} uncovered Paths that may differ too.
 * @param {Record<string, string>} reasons Why each of those is left out.
 * @param {string} fate What that means for them.
 * @param {string | null} workspace If it is given, each file links to the turns that wrote it.
 */
export function FileChanges(files, uncovered = [], reasons = {}, fate = "Not shown", workspace = null) {
  const list = h("div", { class: "file-changes" });
  const more = Button("Show more files", showMore, { kind: "quiet small" });
  function showMore() {
    const next = files.slice(list.childElementCount, list.childElementCount + FILES_AT_ONCE);
    list.append(...next.map((file) => fileFold(file, files.length <= OPEN_UP_TO, workspace)));
    more.hidden = list.childElementCount === files.length;
  }
  showMore();
  /** @param {string} path */
  const reasonFor = (path) =>
    Object.hasOwn(reasons, path) ? reasons[path] : path.startsWith("../") ? "outside_workspace" : "not_held";
  const notes = Object.entries(WHY_UNCOVERED).map(([reason, words]) => {
    const paths = uncovered.filter((path) => reasonFor(path) === reason);
    return paths.length && h("div", { class: "hint uncovered" }, `${fate}: ${words}.`, PathList(paths));
  });
  return h("div", {}, files.length && list, more, notes);
}

/** What a turn changed in a workspace. @param {{data: FileChange[], uncovered: string[]}} diff @param {string | null} workspace */
export const TurnChanges = ({ data, uncovered }, workspace) =>
  FileChanges(data, uncovered, {}, undefined, workspace);

/** @param {string[]} paths */
export function PathList(paths) {
  const items = paths.slice(0, PATHS_AT_ONCE).map((path) => h("li", {}, h("code", {}, unmasked(path))));
  const unlisted = paths.length - items.length;
  return h("ul", { class: "paths" }, items, unlisted && h("li", {}, `and ${unlisted} more`));
}

/** @param {FileChange} file @param {boolean} isOpen @param {string | null} workspace */
function fileFold(file, isOpen, workspace) {
  const lines = linesOf(file.readable_patch ?? file.patch ?? "");
  /** @param {string} kind @param {string} sign */
  const tally = (kind, sign) => {
    const count = lines.filter((line) => line.kind === kind).length;
    return count && h("span", { class: `tally ${kind}` }, `${sign}${count}`);
  };
  const badge = file.moved_from ? "moved back" : BADGES[file.action ?? file.status ?? ""];
  const line = [
    h("span", { class: "path", title: file.path }, unmasked(file.path)),
    badge && h("span", { class: "badge" }, badge),
    file.secret && h("span", { class: "badge" }, "ignored"),
    ...file.notes.map((note) => h("span", { class: "badge change-note" }, note)),
    h("span", { class: "tallies" }, tally("added", "+"), tally("removed", "−")),
    workspace &&
      h(
        "a",
        {
          class: "why-link",
          href: whyLink(`${workspace}/${file.path}`),
          title: "Which turns wrote this file",
        },
        "Why",
      ),
  ];
  const why = whyNoLines(file);
  const fold = Fold("file", line, () => (lines.length ? Diff(lines) : h("p", { class: "hint" }, why)));
  fold.open = isOpen && Boolean(lines.length || file.secret || file.moved_from || file.isOverwritten);
  return fold;
}

/** @param {FileChange} file */
function whyNoLines({ moved_from, secret, binary, isOverwritten, readable_patch, patch, notes }) {
  if (moved_from) return `It is now at ${unmasked(moved_from)}.`;
  if (secret) return "Git ignores this file and it may hold secrets, so its content is not shown.";
  if (isOverwritten && !readable_patch) return "All that is in this file now is replaced.";
  if (binary) return "This file is binary.";
  if (readable_patch) return "Every line reads as it did.";
  const isNamed = patch === null && notes.length > 0;
  return `There are no lines to show for this file${isNamed ? `: ${notes.join("; ")}` : ""}.`;
}
