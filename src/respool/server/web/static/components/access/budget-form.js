import { get, patch } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { postOnce } from "../../lib/once.js";
import { openDialog } from "../common/dialog.js";
import { Field, Select } from "../common/fields.js";
import { CountInput, DollarsInput, NameInput, TextInput, ZoneInput, valuesOf, watchEdits } from "./inputs.js";

/** @import { Budget } from "./budgets-page.js" */

export const PERIODS = { total: "In total", day: "Each day", week: "Each week", month: "Each month" };

/** @param {string} name */
export const budgetPath = (name) => `api/budgets/${encodeURIComponent(name)}`;

/** @param {Budget | null} budget Null for a new one. @param {import("./cards.js").Reload} reload */
export async function openBudgetForm(budget, reload) {
  const name = NameInput();
  const warning = h("input", {
    type: "number",
    required: true,
    min: 0.01,
    max: 100,
    step: "any",
    value: Number((100 * (budget?.warn_at ?? 0.8)).toPrecision(12)),
  });
  const limits = {
    max_usd: DollarsInput(budget?.max_usd),
    max_tokens: CountInput(budget?.max_tokens, 1e15, 0),
    warn_at: { control: warning, read: () => warning.valueAsNumber / 100 },
  };
  const edits = watchEdits(limits);
  const fixed = budget ? null : await FixedFields();
  const send = postOnce();

  async function action() {
    if (limits.max_usd.read() === null && limits.max_tokens.read() === null)
      throw new Error("Set a limit in dollars, in tokens, or both.");
    const saved = budget
      ? await patch(budgetPath(budget.name), edits())
      : await send("api/budgets", valuesOf({ name, ...limits, ...fixed?.inputs }));
    reload(saved.name);
  }

  const fields = [
    !budget && Field("Name", name.control),
    h(
      "div",
      { class: "field-pair" },
      Field("Dollars", limits.max_usd.control),
      Field("Tokens", limits.max_tokens.control),
    ),
    Field("Warn at, in percent", warning),
    ...(fixed?.fields ?? []),
  ];
  openDialog(budget ? `Change ${budget.name}` : "New budget", fields, {
    confirm: budget ? "Save" : "Create",
    action,
  });
}

/** Its period and whom it covers, which cannot be changed later. */
async function FixedFields() {
  /** @type {import("./keys-page.js").Key[]} */
  const keys = (await get("api/keys")).data;
  const key = Select({ "": "Any" });
  key.append(...keys.filter((each) => !each.revoked_at).map(({ name }) => h("option", {}, name)));
  const period = Select(PERIODS, { onchange: () => (zoneField.hidden = period.value === "total") });
  const zone = ZoneInput();
  const zoneField = Field("Time zone", zone.control);
  zoneField.hidden = true;
  const inputs = {
    period: { control: period, read: () => period.value },
    tz: { control: zone.control, read: () => (zoneField.hidden ? "UTC" : zone.read()) },
    key: { control: key, read: () => key.value || null },
    user: TextInput("", { placeholder: "Any", maxlength: 1000 }),
    workspace: TextInput("", { placeholder: "Any", maxlength: 4096 }),
  };
  const fields = [
    h("div", { class: "field-pair" }, Field("Period", period), zoneField, zone.list),
    h(
      "p",
      { class: "hint" },
      "It covers the calls that match all three of these. They and the period cannot be changed later.",
    ),
    Field("Key", key),
    Field("End user", inputs.user.control, "A name, or * to give each end user this much."),
    Field("Workspace", inputs.workspace.control, "A folder, with all below it."),
  ];
  return { inputs, fields };
}
