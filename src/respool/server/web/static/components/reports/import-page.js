import { fill, h } from "../../lib/dom.js";
import { inWords } from "../../lib/errors.js";
import { agentName, bytes, counted, percent, titleOf, unmasked } from "../../lib/format.js";
import { sessionLink, sessionsChanged } from "../../lib/places.js";
import { droppedFiles, importFiles, sizeOf } from "../../lib/imports.js";
import { Button } from "../common/button.js";
import { Choice, Field } from "../common/fields.js";
import { showingItsEnd } from "../common/path-field.js";
import { notice } from "../common/states.js";
import { attempt, messageIn, toast } from "../common/toast.js";
import { TopBar } from "../shell/top-bar.js";
import { Card } from "./figures.js";

/** @import { Child } from "../../lib/dom.js" */
/** @import { FileProblem, ImportReport, Picked } from "../../lib/imports.js" */

const LISTED_AT_ONCE = 20;

// The server opens no folder that its operator did not allow, so the page can only say where to look.
const USUAL_PLACES = {
  claude: "~/.claude/projects",
  codex: "~/.codex/sessions",
  hermes: "~/.hermes/state.db",
  openclaw: "~/.openclaw/agents",
  opencode: "~/.local/share/opencode/opencode.db",
  pi: "~/.pi/agent/sessions",
};

/** An import goes on while the user looks at other pages, so this one is kept. @type {HTMLElement | undefined} */
let kept;

export function ImportPage() {
  kept ??= importForm();
  return [TopBar("Import"), h("div", { class: "scroll" }, kept)];
}

function importForm() {
  /** @type {Picked[]} */
  let picked = [];
  const chosen = h("p", { class: "hint", role: "status" });
  const result = h("div", { class: "stack roomy" });
  const restore = Choice("Bring back sessions that I have deleted");
  const withoutFiles = Choice("Leave out the snapshots that an export carries");
  const workspace = h("input", { spellcheck: "false", maxlength: 4096 });
  const start = Button("Import", run, { kind: "primary" });
  start.disabled = true;

  /** @param {Picked[]} files */
  function choose(files) {
    picked = files;
    start.disabled = !files.length;
    const what = files.length === 1 ? unmasked(files[0].path) : counted(files.length, "file");
    fill(chosen, files.length ? `Chosen: ${what}, ${bytes(sizeOf(files))}` : "There are no files in that.");
  }

  async function run() {
    const stopping = new AbortController();
    const progress = Progress(() => stopping.abort());
    const options = {
      restore_deleted: restore.input.checked,
      snapshots: !withoutFiles.input.checked,
      workspace: workspace.value.trim() || null,
    };
    /** @param {Event} event */
    const askFirst = (event) => event.preventDefault();
    addEventListener("beforeunload", askFirst);
    fill(result, progress.element).scrollIntoView({ block: "nearest" });
    try {
      const { report, error } = await importFiles(picked, options, progress.show, stopping.signal);
      fill(
        result,
        error && notice("danger", "alert", `The import ended early. ${error.message}`),
        outcome(report),
      );
    } catch (error) {
      const stopped = notice("plain", "stop", "Stopped. What was imported until then stays.");
      fill(result, stopping.signal.aborted ? stopped : notice("danger", "alert", messageIn(error)));
    }
    removeEventListener("beforeunload", askFirst);
    sessionsChanged();
    if (result.isConnected) result.scrollIntoView({ block: "start" });
    else toast("The import has ended. Its result is under Import.");
  }

  const hint =
    "The folder on the server that they go on in. Empty means none or, with snapshots, the first root.";
  const form = Card("Bring in sessions", [
    h(
      "p",
      {},
      "From the agents below, or from an export of Respool’s. Importing again adds only what is new.",
    ),
    DropZone(choose, chosen),
    ...usualPlaces(),
    Field("Workspace", showingItsEnd(workspace), hint),
    h("div", { class: "stack" }, restore.element, withoutFiles.element),
    h("div", { class: "buttons" }, start),
  ]);
  return h("div", { class: "report import" }, form, result);
}

/** @param {(files: Picked[]) => void} choose @param {HTMLElement} chosen */
function DropZone(choose, chosen) {
  /** @param {string} label @param {boolean} isFolder */
  function picker(label, isFolder) {
    const input = h("input", { type: "file", multiple: true, webkitdirectory: isFolder, hidden: true });
    input.addEventListener("change", () => {
      choose([...(input.files ?? [])].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
      input.value = "";
    });
    return [input, Button(label, () => input.click(), { icon: isFolder ? "folder" : "file" })];
  }

  /** @param {DragEvent} event */
  function ondrag(event) {
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    const dropped = event.type === "drop" && event.dataTransfer;
    if (dropped) attempt(async () => choose(await droppedFiles(dropped)));
  }

  /** @type {HTMLElement} */
  const zone = h(
    "div",
    { class: "drop-zone", ondragover: ondrag, ondragleave: ondrag, ondrop: ondrag },
    h("p", {}, "Drop files or folders here"),
    h("div", { class: "buttons" }, picker("Choose files", false), picker("Choose a folder", true)),
    chosen,
  );
  return zone;
}

function usualPlaces() {
  const rows = Object.entries(USUAL_PLACES).flatMap(([agent, place]) => [
    h("dt", {}, agentName(agent)),
    h("dd", {}, h("code", {}, place)),
  ]);
  const hint =
    "With a database, also choose the file beside it that ends in “-wal”. It holds the newest turns.";
  return [h("dl", { class: "usual-places" }, rows), h("p", { class: "hint" }, hint)];
}

/** @param {() => void} stop */
function Progress(stop) {
  const bar = h("progress", { max: 1, "aria-label": "Import" });
  const label = h("span", {}, "Uploading");
  /** @param {string} step @param {number} share */
  function show(step, share) {
    bar.value = share;
    label.textContent = `${step}: ${percent(share)}`;
  }
  const head = h("div", { class: "row" }, label, Button("Stop", stop, { kind: "small" }));
  return { element: h("section", { class: "card" }, head, bar), show };
}

/** @param {ImportReport} report */
function outcome({ files, driven, sessions, deleted, problems, skipped }) {
  const fresh = sessions.filter((each) => each.is_new);
  const grown = sessions.filter((each) => !each.is_new && each.entries);
  const same = sessions.length - fresh.length - grown.length;
  const counts = [
    counted(fresh.length, "new session"),
    grown.length && `${grown.length} with new messages`,
    same && `${same} here already`,
    deleted.length && `${deleted.length} left out as deleted`,
    driven && `${driven} left out because Respool itself ran or recorded ${driven === 1 ? "it" : "them"}`,
  ];
  const summary = files
    ? notice("plain", "check", `Read ${counted(files, "file")}: ${counts.filter(Boolean).join(", ")}.`)
    : notice("warning", "alert", "Nothing there could be imported.");
  const comeBack = "To get them back, tick “Bring back sessions that I have deleted” and import again.";
  return [
    summary,
    listing("Imported", [...fresh, ...grown], (each) => [
      h("a", { href: sessionLink(each.id) }, titleOf(each)),
      h("small", {}, agentName(each.source), each.workspace && `, in ${unmasked(each.workspace)}`),
    ]),
    listing("Left out, because you deleted them", deleted, titleOf, comeBack),
    listing("Damaged", problems, problemRow, "All else in these files was read."),
    listing("Skipped", skipped, problemRow),
  ];
}

/** @param {FileProblem} problem */
function problemRow({ file, line, cause }) {
  const place = h("code", {}, unmasked(file), line !== null && `, line ${line}`);
  return [place, h("small", {}, unmasked(inWords({ message: cause })))];
}

/**
 * @template Item
 * @param {string} title
 * @param {Item[]} items
 * @param {(item: Item) => Child} row
 * @param {string} [hint]
 */
function listing(title, items, row, hint) {
  if (!items.length) return null;
  const list = h("ul", { class: "import-list" });
  /** @param {Item[]} some */
  function add(some) {
    for (const item of some) list.append(h("li", {}, row(item)));
    all.hidden = list.childElementCount === items.length;
  }
  const all = Button(`Show all ${items.length}`, () => add(items.slice(list.childElementCount)), {
    kind: "small",
  });
  add(items.slice(0, LISTED_AT_ONCE));
  return Card(title, [hint && h("p", { class: "hint" }, hint), list], all);
}
