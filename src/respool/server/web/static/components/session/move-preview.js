// The preview that a rewind and a merge share: what would happen to the files, and what is in the way.

import { ApiError, newKey, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { counted, unmasked } from "../../lib/format.js";
import { Segments } from "../common/fields.js";
import { FileChanges } from "../common/file-changes.js";
import { loadInto, notice } from "../common/states.js";

/** @import { Child } from "../../lib/dom.js" */
/** @import { FileConflict, Plan } from "../../lib/types.js" */

/**
 * @typedef {object} Move
 * @property {string} path The route that makes it.
 * @property {() => object} body
 * @property {() => Promise<Child>} [obstacle] What to show instead, while there can be no preview.
 * @property {(plan: Plan) => Child} summary
 * @property {(conflict: FileConflict, plan: Plan) => Child} explain
 * @property {{skip: string, overwrite: string, losses: string, uncovered: string, stale: string}} words
 * @property {(plan: Plan | null) => unknown} shown Told of each plan, and with null while there is none.
 */

const CONFLICTS_AT_ONCE = 200;

/** @param {unknown} error */
export const isStale = (error) => error instanceof ApiError && error.code === "plan_changed";

/**
 * Undoes a rewind or a merge without a dialog, if that takes nothing else with it. Otherwise it does nothing.
 * @param {string} path The session's.
 * @param {{checkpoint_id: string | null, scope?: string}} body
 * @param {number} turns How many turns may leave the conversation.
 * @returns {Promise<Plan | null>}
 */
export async function undoIfPlain(path, body, turns) {
  /** @type {Plan} */
  const preview = await post(`${path}/rewind`, { ...body, dry_run: true });
  const endsProcesses = preview.warnings.some((each) => each.code === "processes_ended");
  if (preview.conflicts.length || endsProcesses || preview.discarded_turns > turns) return null;
  return post(`${path}/rewind`, { ...body, plan: preview.plan }).catch((error) => {
    if (!isStale(error)) throw error;
    return null;
  });
}

/** A dry run that can be looked at again, and then confirmed. @param {Move} move */
export function MovePreview({ path, body, obstacle, summary, explain, words, shown }) {
  const element = h("div", { class: "stack" });
  let [key, choice] = [newKey(), "skip"];
  /** @type {object} The request whose dry run is on show. */
  let previewed = {};
  let choices = Choices();

  function Choices() {
    /** @type {[string, string][]} */
    const options = [
      ["skip", words.skip],
      ["overwrite", words.overwrite],
    ];
    return Segments("What to do with conflicts", options, "skip", (chosen) => {
      choice = chosen;
      load();
    });
  }

  /** Previews afresh. A choice to overwrite was about the conflicts shown then, so it is forgotten. */
  function look() {
    const forgotten = choices;
    [choice, choices] = ["skip", Choices()];
    forgotten.replaceWith(choices); // at once, since the last preview stays on show until the next has come
    load();
  }

  function load() {
    key = newKey();
    shown(null);
    loadInto(element, describe);
  }

  async function describe() {
    const mine = key;
    const instead = await obstacle?.();
    if (instead) return instead;
    const request = { ...body(), on_conflict: choice };
    /** @type {Plan} */
    const plan = await post(path, { ...request, dry_run: true });
    if (mine !== key) return null;
    previewed = { ...request, plan: plan.plan };
    shown(plan);
    keepFocus();
    return [
      ...[summary(plan)].flat(),
      plan.conflicts.length > 0 && conflicts(plan),
      FileChanges(filesOf(plan), plan.uncovered, plan.why_uncovered, words.uncovered),
    ];
  }

  /** Gives a control back the focus that it loses by moving from one preview into the next. */
  function keepFocus() {
    const focused = document.activeElement;
    if (focused instanceof HTMLElement && element.contains(focused)) setTimeout(() => focused.focus());
  }

  /** @param {Plan} plan */
  function conflicts(plan) {
    const items = plan.conflicts.slice(0, CONFLICTS_AT_ONCE).map((each) => h("li", {}, explain(each, plan)));
    const unlisted = plan.conflicts.length - items.length;
    return notice("warning", "alert", [
      h("strong", {}, counted(plan.conflicts.length, "conflict")),
      h("ul", { class: "conflicts" }, items, unlisted && h("li", {}, `and ${unlisted} more`)),
      choices,
      choice === "overwrite" && h("p", {}, words.losses),
    ]);
  }

  /**
   * Does what was previewed, once, however often the answer is lost.
   * @param {object} [more] Further fields of the request.
   * @returns {Promise<Plan>}
   */
  async function confirm(more) {
    try {
      return await post(path, { ...previewed, ...more }, key);
    } catch (error) {
      // The key comes back used if the first try went through, and the user has changed `more` since.
      const wasDone = error instanceof ApiError && error.code === "idempotency_key_reused";
      if (!isStale(error) && !wasDone) throw error;
      look();
      throw new Error(wasDone ? "Your first try went through. This preview starts from there." : words.stale);
    }
  }
  return { element, look, confirm };
}

/** @param {Plan} plan */
function filesOf({ files, conflicts }) {
  const contested = new Set(conflicts.map((conflict) => conflict.path));
  const marked = files.map((file) => ({ ...file, isOverwritten: contested.has(file.path) }));
  return marked.sort((one, other) => Number(other.isOverwritten) - Number(one.isOverwritten));
}

/** @type {Record<string, string>} */
const REASONS = {
  changed_since: "was changed by someone else afterwards",
  changed_between: "was changed by someone else between two turns",
  contested: "changed while another session was at work here",
  no_folder: "has lost its folder",
  not_empty: "holds someone else’s files",
  after_crash: "changed after the server had stopped, so that may not have been the agent",
  not_held: "is in no snapshot, so it cannot be put back",
  may_be_last_copy: "may be all that is left of a file that no snapshot holds",
};

/** A conflict about one file, in words. @param {FileConflict} conflict @param {Record<string, string>} ownWords */
export function fileConflict({ path, reason }, ownWords = {}) {
  return [h("code", {}, unmasked(path)), ` ${ownWords[reason] ?? REASONS[reason] ?? "is in the way"}`];
}
