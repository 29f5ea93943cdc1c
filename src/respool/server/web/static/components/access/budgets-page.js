import { remove } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { counted, dollars, moment, percent } from "../../lib/format.js";
import { openDialog } from "../common/dialog.js";
import { empty } from "../common/states.js";
import { PERIODS, budgetPath, openBudgetForm } from "./budget-form.js";
import { CardsPage, Facts, NamedCard, SpendBar, exactDollars } from "./cards.js";

/** @import { Reload, Tone } from "./cards.js" */

/**
 * @typedef {object} Budget
 * @property {string} name
 * @property {string | null} key
 * @property {string | null} user
 * @property {string | null} workspace
 * @property {string | null} session_key
 * @property {string | null} max_usd
 * @property {number | null} max_tokens
 * @property {keyof typeof PERIODS} period
 * @property {string} tz
 * @property {number} warn_at
 * @property {string} spent_usd
 * @property {number} spent_tokens
 * @property {"ok" | "warning" | "reached"} state
 * @property {number | null} resets_at
 */

/** @type {Record<string, [string, Tone]>} */
const BADGES = { warning: ["Near its limit", "warning"], reached: ["Reached", "danger"] };

export function BudgetsPage() {
  return CardsPage(
    "Budgets",
    "api/budgets",
    { label: "New budget", open: (reload) => openBudgetForm(null, reload) },
    draw,
  );
}

/** @param {Budget[]} budgets @param {Reload} reload */
function draw(budgets, reload) {
  if (budgets.length) return budgets.map((budget) => card(budget, reload));
  return empty(
    "gauge",
    "No budgets yet",
    "A budget limits what a key, an end user, a workspace or the whole server may spend.",
  );
}

/** @param {Budget} budget @param {Reload} reload */
function card(budget, reload) {
  /** @type {import("../common/menu.js").MenuItem[]} */
  const actions = [
    { label: "Change", icon: "edit", action: () => openBudgetForm(budget, reload) },
    { label: "Delete", icon: "trash", isDangerous: true, action: () => confirmDelete(budget, reload) },
  ];
  const { key, user, workspace, period } = budget;
  const facts = Facts({
    Covers: budget.name.startsWith("sessions:")
      ? `The sessions of ${budget.session_key ?? "one conversation"}`
      : !(key || user || workspace) && "The whole server",
    Key: key,
    "End user": user === "*" ? "Each apart. This shows the one who has spent most" : user,
    Workspace: workspace,
    Period: period === "total" ? PERIODS.total : `${PERIODS[period]}, in ${budget.tz}`,
    "Starts anew": budget.resets_at && moment(budget.resets_at),
    "Warns at": percent(budget.warn_at),
  });
  return NamedCard(budget.name, BADGES[budget.state], actions, bars(budget), facts);
}

/** @param {Budget} budget */
function bars({ max_usd, spent_usd, max_tokens, spent_tokens, warn_at }) {
  return [
    max_usd !== null &&
      SpendBar(
        `${dollars(spent_usd)} of ${exactDollars(max_usd)}`,
        Number(spent_usd),
        Number(max_usd),
        warn_at,
      ),
    max_tokens !== null &&
      SpendBar(
        `${spent_tokens.toLocaleString("en")} of ${counted(max_tokens, "token")}`,
        spent_tokens,
        max_tokens,
        warn_at,
      ),
  ];
}

/** @param {Budget} budget @param {Reload} reload */
function confirmDelete({ name }, reload) {
  const text = h("p", {}, "Its limit no longer holds. What was spent stays in the usage.");
  const action = () => remove(budgetPath(name)).then(() => reload(name));
  openDialog(`Delete ${name}?`, text, { confirm: "Delete", isDangerous: true, action });
}
