import { h } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { Button } from "./button.js";
import { Diff, linesOf } from "./diff.js";
import { Fold } from "./fold.js";

/** @import { FileChange } from "../../lib/types.js" */

const FILES_AT_ONCE = 100;
const OPEN_UP_TO = 3;

/** @param {FileChange[]} files @param {string[]} uncovered Paths that no snapshot holds. */
export function FileChanges(files, uncovered = []) {
  const list = h("div", { class: "file-changes" });
  const more = Button("Show more files", showMore, { kind: "quiet small" });
  function showMore() {
    const next = files.slice(list.childElementCount, list.childElementCount + FILES_AT_ONCE);
    list.append(...next.map((file) => fileFold(file, files.length <= OPEN_UP_TO)));
    more.hidden = list.childElementCount === files.length;
  }
  showMore();
  const note = `No snapshot holds ${counted(uncovered.length, "path")}: ${uncovered.slice(0, 20).join(", ")}`;
  return h("div", {}, files.length && list, more, uncovered.length && h("p", { class: "hint" }, note));
}

/** @param {FileChange} file @param {boolean} isOpen */
function fileFold(file, isOpen) {
  const lines = linesOf(file.patch ?? "");
  /** @param {string} kind @param {string} sign */
  const tally = (kind, sign) => {
    const count = lines.filter((line) => line.kind === kind).length;
    return count && h("span", { class: `tally ${kind}` }, `${sign}${count}`);
  };
  const change = file.action ?? file.status;
  const line = [
    h("span", { class: "path", title: file.path }, file.path),
    change !== "modified" && h("span", { class: "badge" }, change),
    h("span", { class: "tallies" }, tally("added", "+"), tally("removed", "−")),
  ];
  const why = file.binary ? "This file is binary." : "There are no lines to show for this file.";
  const fold = Fold("file", line, () => (lines.length ? Diff(lines) : h("p", { class: "hint" }, why)));
  fold.open = isOpen && lines.length > 0;
  return fold;
}
