import { get, post } from "../../lib/api.js";
import { h, styled, svg } from "../../lib/dom.js";
import { mergeName, moment, titleOf } from "../../lib/format.js";
import { sessionLink } from "../../lib/places.js";
import { layOut } from "../../state/graph.js";
import { Button } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { Field } from "../common/fields.js";
import { FileChanges } from "../common/file-changes.js";
import { MenuButton } from "../common/menu.js";
import { loadInto } from "../common/states.js";
import { openFork } from "./fork-dialog.js";
import { openRewind } from "./rewind-dialog.js";

/** @import { Checkpoint } from "../../lib/types.js" */
/** @import { Fork, Point } from "../../state/graph.js" */
/** @import { Stage } from "./session-page.js" */

const [ROW, LANE] = [48, 16];
const [FIRST_LIMIT, MAX_LIMIT] = [100, 1000];
const REASONS = {
  start: "Start",
  turn: "A turn",
  manual: "Checkpoint",
  compaction: "Before a compaction",
  rewind: "Before a rewind or merge",
};

/** @param {Stage} stage @returns {Promise<HTMLElement>} */
export async function historyView(stage, limit = FIRST_LIMIT) {
  const { live } = stage;
  const [page, tree] = await Promise.all([
    get(`${live.path}/checkpoints`, { limit }),
    get(`web/sessions/${encodeURIComponent(live.id)}/tree`, { limit }),
  ]);
  const points = layOut(page.data, tree);
  const current = points.find((point) => point.checkpoint?.on_path);
  const width = LANE * (1 + Math.max(0, ...points.map((point) => point.lane)));
  const rows = points.map((point) =>
    point.checkpoint
      ? checkpointRow(stage, point.checkpoint, point === current, tree.merges.includes(point.id))
      : point.fork && forkRow(point.fork),
  );
  const older = async () => view.replaceWith(await historyView(stage, MAX_LIMIT));
  /** @type {HTMLElement} */
  const view = h(
    "div",
    { class: "stack" },
    h(
      "div",
      { class: "row" },
      h("span", { class: "hint" }, "Newest first"),
      Button("Add a checkpoint", () => openMark(live), { icon: "flag", kind: "small" }),
    ),
    styled(h("div", { class: "graph" }, picture(points, width, current), h("ol", {}, rows)), {
      row: `${ROW}px`,
    }),
    page.has_more && limit < MAX_LIMIT && Button("Show older checkpoints", older, { kind: "quiet small" }),
  );
  return view;
}

/** @param {Point[]} points @param {number} width @param {Point | undefined} current */
function picture(points, width, current) {
  const places = new Map(
    points.map((point, row) => [point.id, { x: (point.lane + 0.5) * LANE, y: (row + 0.5) * ROW }]),
  );
  const [lines, dots] = /** @type {SVGElement[][]} */ ([[], []]);
  for (const point of points) {
    const [from, to] = [places.get(point.id), places.get(point.parentId ?? "")];
    const kind = point.fork ? "fork" : point.lane ? "aside" : "main";
    if (from && to) {
      const bend = to.y - ROW / 2;
      lines.push(
        svg("path", {
          class: kind,
          d: `M${from.x} ${from.y}V${to.y - ROW}C${from.x} ${bend} ${to.x} ${bend} ${to.x} ${to.y}`,
        }),
      );
    }
    if (from)
      dots.push(
        svg("circle", {
          class: point === current ? `${kind} current` : kind,
          cx: from.x,
          cy: from.y,
          r: 4.5,
        }),
      );
  }
  return svg("svg", { width, height: ROW * points.length, "aria-hidden": "true" }, ...lines, ...dots);
}

/** @param {Stage} stage @param {Checkpoint} checkpoint @param {boolean} isCurrent @param {boolean} isMerge */
function checkpointRow(stage, checkpoint, isCurrent, isMerge) {
  const { id, reason, on_path, prompt } = checkpoint;
  const turnName = isMerge ? mergeName(prompt ?? "") : prompt;
  const name = checkpoint.label ?? ((reason === "turn" && turnName) || REASONS[reason]);
  const state = isCurrent ? "You are here" : !on_path && "Rewound";
  const rewind = () =>
    openRewind(stage.live, id, {
      title: on_path ? "Rewind to this checkpoint" : "Go back to this branch",
      quote: name,
    });
  const menu = MenuButton(`Actions for ${name}`, () => [
    { label: "Rewind to here", icon: "rewind", action: rewind },
    { label: "Fork from here", icon: "branch", action: () => openFork(stage, id) },
    Boolean(stage.live.session?.workspace) && {
      label: "Changes since",
      icon: "files",
      action: () => openChanges(id),
    },
  ]);
  const facts = [state, isMerge && "A merge", moment(checkpoint.created_at)].filter(Boolean).join(" · ");
  const button = h(
    "button",
    { type: "button", title: name, onclick: rewind },
    h("span", { class: "row-title" }, name),
    h("small", {}, facts),
  );
  return h("li", { class: !on_path && "aside" }, button, menu);
}

/** @param {Fork} fork */
function forkRow(fork) {
  return h(
    "li",
    {},
    h(
      "a",
      { href: sessionLink(fork.id) },
      h("span", { class: "row-title" }, titleOf(fork)),
      h("small", {}, "A fork: open it"),
    ),
  );
}

/** @param {string} checkpointId */
function openChanges(checkpointId) {
  async function load() {
    const { data, uncovered } = await get(`api/checkpoints/${checkpointId}/diff`);
    return [
      !data.length && h("p", { class: "hint" }, "The files are as they were then."),
      FileChanges(data, uncovered),
    ];
  }
  openDialog("Changes since this checkpoint", loadInto(h("div"), load), { isWide: true });
}

/** @param {Stage["live"]} live */
function openMark(live) {
  const label = h("input", { required: true, maxlength: 1000 });
  const action = () => post(`${live.path}/checkpoints`, { label: label.value }).then(live.measure);
  openDialog(
    "Add a checkpoint",
    Field("Label", label, "It holds the conversation and the files as they are now."),
    { confirm: "Add", action },
  );
}
