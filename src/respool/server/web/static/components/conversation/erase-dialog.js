// Erasing an entry, a string or an end user. The dialog shows what would go, and erases just that.
import { ApiError, newKey, post, remove, url } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { counted, unmasked } from "../../lib/format.js";
import { currentPlace, go, sessionDeleted, sessionsChanged } from "../../lib/places.js";
import { Button, IconButton } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { Choice, Field } from "../common/fields.js";
import { notice } from "../common/states.js";
import { messageIn, toast } from "../common/toast.js";

/** @import { Entry } from "../../lib/types.js" */
/**
 * @typedef {object} Erasure
 * @property {{id: string, lost: string}[]} entries
 * @property {Record<string, number>} records
 * @property {string[]} sessions
 * @property {string[]} deleted_sessions
 * @property {string[]} snapshots_dropped
 * @property {{kind: string, message: string, names: string[]}[]} unreachable
 * @property {{message: string}[]} warnings
 * @property {string} plan
 */
/** @typedef {(options: {snapshots: boolean, dry_run?: boolean, plan?: string}, key?: string) => Promise<Erasure>} Call */

const MOST_NAMED = 5;
const TYPING_PAUSE_MS = 300;
const LOSSES = {
  content: "The content of",
  summary: "The summary of",
  signatures: "The provider’s signatures in",
};

/** @param {Entry} entry @param {string} noun What the entry is called. */
export const EraseButton = (entry, noun) =>
  IconButton("trash", `Erase ${noun}`, () => openErase(entry, noun));

/** @param {...([Entry, string] | undefined)} subjects */
export function EraseRow(...subjects) {
  const buttons = subjects
    .filter((subject) => subject !== undefined)
    .map(([entry, noun]) =>
      Button(`Erase ${noun}`, () => openErase(entry, noun), { icon: "trash", kind: "quiet small" }),
    );
  return h("div", { class: "buttons" }, buttons);
}

/** @param {Entry} entry @param {string} noun */
function openErase(entry, noun) {
  const text = h("textarea", { rows: 2, spellcheck: "false", autocomplete: "off" });
  const hint = `Such as a password. It goes from this session and its forks, wherever it is. Left empty, the whole ${noun} goes.`;
  /** @type {Call} */
  const call = (options, key) =>
    post(`api/entries/${entry.id}/erase`, { text: text.value || null, ...options }, key);
  openPreview(`Erase this ${noun}?`, Field("Only this text", text, hint), call);
}

/** @param {string} [user] */
export function openEraseUser(user = "") {
  const name = h("input", { value: user, required: true, spellcheck: "false", autocomplete: "off" });
  const hint =
    "Their sessions go, with their turns in other sessions and their name. What they cost stays in the usage.";
  /** @type {Call} */
  const call = (options) => remove(url(`api/users/${encodeURIComponent(name.value)}`, options));
  openPreview("Erase an end user?", Field("End user", name, hint), call);
}

/** @param {string} title @param {HTMLElement} subject @param {Call} call */
function openPreview(title, subject, call) {
  const snapshots = Choice("Also drop the snapshots of files");
  const preview = h("div", { "aria-live": "polite" });
  const content = h("div", { class: "erasure", oninput }, subject, snapshots.element, preview);
  const dialog = openDialog(title, content, { confirm: "Erase", isDangerous: true, action });
  let [plan, key, edits] = ["", "", 0];

  function oninput() {
    const edit = ++edits;
    dialog.submit.disabled = true;
    setTimeout(() => edit === edits && look(), TYPING_PAUSE_MS);
  }

  async function look() {
    const edit = edits;
    dialog.submit.disabled = true;
    if (subject.querySelector(":invalid")) return void fill(preview);
    try {
      const planned = await call({ snapshots: snapshots.input.checked, dry_run: true });
      if (edit !== edits) return;
      [plan, key] = [planned.plan, newKey()];
      fill(preview, Preview(planned));
      dialog.submit.disabled = !linesOf(planned).length;
    } catch (error) {
      if (edit === edits) fill(preview, notice("danger", "alert", messageIn(error)));
    }
  }

  async function action() {
    const done = await call({ snapshots: snapshots.input.checked, plan }, key).catch(async (error) => {
      if (error instanceof ApiError && error.code === "plan_changed") await look();
      throw error;
    });
    if (done.deleted_sessions.includes(currentPlace().sessionId ?? "")) go("#/");
    if (done.deleted_sessions.length) sessionDeleted();
    sessionsChanged();
    const left = done.unreachable.filter((place) => ["log", "page_remnants"].includes(place.kind));
    toast(["Erased.", ...left.map((place) => place.message)].join(" "));
  }

  look();
}

/** @param {Erasure} erasure */
function Preview(erasure) {
  const lines = linesOf(erasure);
  /** @param {string[]} items */
  const list = (items) =>
    h(
      "ul",
      {},
      items.map((item) => h("li", {}, item)),
    );
  const beyond = erasure.unreachable.map(({ message, names }) => {
    const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
    const named = names.length ? ` (${unmasked(names.slice(0, MOST_NAMED).join(", "))}${more})` : "";
    return message.replace(" `snapshots` drops them.", "") + named;
  });
  return [
    h(
      "p",
      {},
      h("strong", {}, lines.length ? "This goes, and cannot be brought back:" : "There is nothing to erase."),
    ),
    list(lines),
    ...erasure.warnings.map((warning) => notice("warning", "alert", warning.message)),
    h("p", {}, h("strong", {}, "Beyond reach:")),
    list(beyond),
  ];
}

/** @param {Erasure} erasure */
function linesOf({ entries, records, sessions, deleted_sessions: deleted, snapshots_dropped: dropped }) {
  const lost = Object.entries(LOSSES).map(([loss, words]) => {
    const count = entries.filter((entry) => entry.lost === loss).length;
    return count ? `${words} ${counted(count, loss === "summary" ? "compaction" : "message")}` : "";
  });
  return [
    ...lost,
    ...Object.entries(records).map(
      ([name, count]) => `From ${counted(count, "record")}: ${name.replace("_", " ")}`,
    ),
    sessions.length > 1 ? `In ${counted(sessions.length, "session")}` : "",
    deleted.length ? `All of ${counted(deleted.length, "session")}` : "",
    dropped.length ? `The snapshots of ${counted(dropped.length, "session")}` : "",
  ].filter(Boolean);
}
