import { get, post } from "../../lib/api.js";
import { h, styled, svg } from "../../lib/dom.js";
import { capitalised, moment, titleOf } from "../../lib/format.js";
import { sessionLink } from "../../lib/places.js";
import { layOut } from "../../state/graph.js";
import { Button } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { Field } from "../common/fields.js";
import { FileChanges } from "../common/file-changes.js";
import { MenuButton } from "../common/menu.js";
import { loadInto, notice } from "../common/states.js";
import { openFork } from "./fork-dialog.js";
import { openRewind } from "./rewind-dialog.js";

/** @import { TimelineRow } from "../../lib/types.js" */
/** @import { Fork, Point } from "../../state/graph.js" */
/** @import { Stage } from "./session-page.js" */

const [ROW, LANE] = [64, 16];
const [FIRST_LIMIT, MAX_LIMIT] = [100, 1000];
/** The rows that Respool has worded, unlike those that quote a message. */
const EVENTS = ["merge", "compaction", "rewind", "undo"];

/** @param {Stage} stage @returns {Promise<HTMLElement>} */
export async function historyView(stage, limit = FIRST_LIMIT) {
  const { live } = stage;
  const page = await get(`${live.path}/timeline`, { limit });
  const points = layOut(page.data, page.forks);
  const current = points.find((point) => point.row?.here);
  const width = LANE * (1 + Math.max(0, ...points.map((point) => point.lane)));
  const rows = points.map(({ row, fork }) => (row ? timelineRow(stage, row) : fork && forkRow(fork)));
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
    page.apart && ApartNotice(page.apart),
    styled(h("div", { class: "graph" }, picture(points, width, current), h("ol", {}, rows)), {
      row: `${ROW}px`,
    }),
    page.has_more && limit < MAX_LIMIT && Button("Show older checkpoints", older, { kind: "quiet small" }),
  );
  return view;
}

/** Says that files and conversation stand at different turns. @param {string} message */
export function ApartNotice(message) {
  const element = notice("warning", "files", message);
  element.classList.add("apart");
  return element;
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

/** @param {Stage} stage @param {TimelineRow} row */
function timelineRow(stage, row) {
  const name = row.label ?? row.title;
  const marks = [row.here && "You are here", row.files_here && "The files are here"].filter(Boolean);
  const facts = [
    row.kind === "merge" && "A merge",
    row.detail && capitalised(row.detail),
    !row.on_path && "Rewound",
    row.inherited && "Inherited",
    row.created_at && moment(row.created_at),
  ].filter(Boolean);
  const content = [
    h("span", { class: "row-title" }, name),
    h(
      "small",
      {},
      marks.map((mark) => h("strong", {}, `${mark} · `)),
      facts.join(" · "),
    ),
  ];
  const props = {
    class: [!row.on_path && "aside", EVENTS.includes(row.kind) && "event"].filter(Boolean).join(" "),
  };
  const actions = actionsFor(stage, row, name);
  if (!actions.length) return h("li", props, h("div", { title: name }, content));
  const button = h("button", { type: "button", title: name, onclick: actions[0].action }, content);
  return h(
    "li",
    props,
    button,
    MenuButton(`Actions for ${name}`, () => actions),
  );
}

/** The first is what a click on the row does. @param {Stage} stage @param {TimelineRow} row @param {string} quote */
function actionsFor(stage, { kind, checkpoint_id: id, before_id, scope, on_path }, quote) {
  const { live } = stage;
  /** @type {import("../common/menu.js").MenuItem[]} */
  const actions = [];
  if (before_id) {
    const title = `Go back to before this ${kind}`;
    const action = () => openRewind(live, before_id, { title, quote, scope: scope ?? "conversation" });
    actions.push({ label: title, icon: "rewind", action });
  }
  if (id) {
    const title = on_path ? "Rewind to this checkpoint" : "Go back to this branch";
    actions.push(
      { label: "Rewind to here", icon: "rewind", action: () => openRewind(live, id, { title, quote }) },
      { label: "Fork from here", icon: "branch", action: () => openFork(stage, id) },
    );
    if (live.session?.workspace)
      actions.push({ label: "Changes since", icon: "files", action: () => openChanges(id) });
  }
  return actions;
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
