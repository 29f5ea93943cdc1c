import { doWithout, get, sessionPath, url } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { agentName, counted, dayOf, dollars, percent, short, titleOf } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { sessionLink } from "../../lib/places.js";
import { Choice, Segments } from "../common/fields.js";
import { empty, loadInto } from "../common/states.js";
import { TopBar } from "../shell/top-bar.js";
import { BarChart } from "./bar-chart.js";
import { Card, Figures } from "./figures.js";
import { Table } from "./table.js";

/** @import { Query } from "../../lib/api.js" */
/** @import { Grouping, Usage, UsageGroup } from "../../lib/types.js" */

const [MODELS_IN_CHART, COSTLIEST_LISTED, GROUPS_LISTED] = [6, 10, 100];
const COLUMNS = ["Calls", "Tokens", "From cache", "Cost"];
/** @type {Record<Grouping, string>} */
const GROUPINGS = {
  day: "Day",
  model: "Model",
  agent: "Agent",
  session: "Session",
  purpose: "Purpose",
  key: "Key",
  user: "End user",
  workspace: "Workspace",
};
/** What stands for a group that has no value. @type {Partial<Record<Grouping, string>>} */
const NONE = {
  session: "No session",
  key: "The server's token",
  user: "No end user",
  workspace: "No workspace",
};

/** @param {Usage} usage */
const inputOf = (usage) => usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens;
/** @param {Usage} usage */
const tokensOf = (usage) => inputOf(usage) + usage.output_tokens;
/** @param {Usage} usage */
const costOf = (usage) => Number(usage.cost_usd);
/** @param {Usage} usage */
const cacheShare = (usage) => (inputOf(usage) ? percent(usage.cache_read_tokens / inputOf(usage)) : "–");
/** @param {Usage} usage */
const cells = (usage) => [
  usage.calls.toLocaleString("en"),
  short(tokensOf(usage)),
  cacheShare(usage),
  dollars(usage.cost_usd),
];
/** @param {UsageGroup[]} groups */
const costliestFirst = (groups) =>
  groups.toSorted((a, b) => costOf(b) - costOf(a) || tokensOf(b) - tokensOf(a));

export function UsagePage() {
  const body = h("div", { class: "stack roomy" });
  const user = h("input", {
    type: "search",
    placeholder: "All end users",
    "aria-label": "Only this end user",
    onchange: show,
  });
  /** @type {Set<Grouping>} */
  const combined = new Set();
  let days = "30";

  /** @returns {HTMLElement} */
  function show() {
    return loadInto(body, () => report(lastDays(Number(days)), user.value || null, combined));
  }
  const periods = Segments(
    "Period",
    [
      ["7", "7 days"],
      ["30", "30 days"],
      ["90", "90 days"],
      ["365", "A year"],
    ],
    days,
    (chosen) => ((days = chosen), show()),
  );
  const filters = h("div", { class: "report-filters" }, periods, user);
  return [TopBar("Usage"), h("div", { class: "scroll" }, h("div", { class: "report" }, filters, show()))];
}

/** @param {number} count */
function lastDays(count) {
  const now = new Date();
  return Array.from(
    { length: count },
    (_, index) => new Date(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate() - count + 1 + index)),
  );
}

/** @param {Date} day */
const isoDay = (day) => day.toISOString().slice(0, 10);

/** @param {Date[]} days @param {string | null} user @param {Set<Grouping>} combined */
async function report(days, user, combined) {
  const query = { user, since: isoDay(days[0]), tz: Intl.DateTimeFormat().resolvedOptions().timeZone };
  const [daily, byModel, byAgent, bySession, byUser, byKey, byWorkspace] = await Promise.all(
    ["day,model", "model", "agent", "session", "user", "key", "workspace"].map((group_by) =>
      get("api/usage", { ...query, group_by }),
    ),
  );
  if (!daily.total.calls)
    return empty(
      "chart",
      user ? "No model calls for this end user in this period" : "No model calls in this period",
      "Each call is counted here, whichever agent or client made it.",
    );
  const models = costliestFirst(byModel.groups);
  const sessions = await Promise.all(
    costliestFirst(bySession.groups).slice(0, COSTLIEST_LISTED).map(sessionRow),
  );
  const href = url("api/usage", { ...query, group_by: "day,model,agent,session", format: "csv" });
  return [
    totals(daily.total),
    byDay(
      days,
      models.map((each) => each.model),
      daily.groups,
      costOf(daily.total) > 0,
    ),
    Card(
      "By model",
      Table(
        ["Model", ...COLUMNS],
        models.map((each) => [each.model, ...cells(each)]),
      ),
    ),
    Card(
      "By agent",
      Table(
        ["Agent", ...COLUMNS],
        costliestFirst(byAgent.groups).map((each) => [agentName(each.agent), ...cells(each)]),
      ),
    ),
    costliest("Costliest end users", "user", byUser.groups),
    costliest("Costliest keys", "key", byKey.groups),
    costliest("Costliest workspaces", "workspace", byWorkspace.groups),
    Card(
      "Costliest sessions",
      Table(["Session", ...COLUMNS], sessions),
      h("a", { class: "button small", href, download: true }, icon("download"), "CSV"),
    ),
    combination(query, combined),
  ];
}

/** Nothing, if no call has such a value. @param {string} title @param {Grouping} by @param {UsageGroup[]} groups */
function costliest(title, by, groups) {
  return groups.some((group) => group[by]) && Card(title, groupTable([by], groups, COSTLIEST_LISTED));
}

/** A table by whichever groupings are ticked. @param {Query} query @param {Set<Grouping>} chosen Outlasts a redraw. */
function combination(query, chosen) {
  const table = h("div", { class: "stack" });
  const choices = /** @type {Grouping[]} */ (Object.keys(GROUPINGS)).map((by) => {
    const { input, element } = Choice(GROUPINGS[by], () => {
      if (input.checked) chosen.add(by);
      else chosen.delete(by);
      loadInto(table, load);
    });
    input.checked = chosen.has(by);
    return element;
  });

  async function load() {
    const group_by = [...chosen];
    if (!group_by.length) return h("p", { class: "hint" }, "Tick what to group the calls by.");
    const { groups } = await get("api/usage", { ...query, group_by });
    const href = url("api/usage", { ...query, group_by, format: "csv" });
    const link = h(
      "a",
      { class: "button small", href, download: true },
      icon("download"),
      "Download all rows",
    );
    return [groupTable(group_by, groups, GROUPS_LISTED), h("div", {}, link)];
  }
  return Card("Any grouping", [h("div", { class: "report-filters" }, choices), loadInto(table, load)]);
}

/** @param {Grouping[]} groupings @param {UsageGroup[]} groups @param {number} most */
function groupTable(groupings, groups, most) {
  /** @param {UsageGroup} group */
  const name = (group) => groupings.map((by) => group[by] ?? NONE[by]).join(" · ");
  const rows = costliestFirst(groups)
    .slice(0, most)
    .map((group) => [name(group), ...cells(group)]);
  return h(
    "div",
    { class: "stack" },
    Table([groupings.map((by) => GROUPINGS[by]).join(" · "), ...COLUMNS], rows),
    groups.length > most &&
      h("p", { class: "hint" }, `The costliest ${most} of ${groups.length.toLocaleString("en")}.`),
  );
}

/** @param {Usage} total */
function totals(total) {
  return Figures([
    [
      "Cost",
      dollars(total.cost_usd),
      total.calls_without_price ? `No price is known for ${counted(total.calls_without_price, "call")}` : "",
    ],
    ["Tokens", short(tokensOf(total)), `${short(inputOf(total))} in, ${short(total.output_tokens)} out`],
    [
      "Input from cache",
      cacheShare(total),
      `${short(total.cache_read_tokens)} read, ${short(total.cache_write_tokens)} written`,
    ],
    [
      "Model calls",
      total.calls.toLocaleString("en"),
      total.calls_without_usage ? `${total.calls_without_usage} did not report tokens` : "",
    ],
  ]);
}

/** @param {Date[]} days @param {string[]} models @param {UsageGroup[]} groups @param {boolean} hasCosts */
function byDay(days, models, groups, hasCosts) {
  const series = models.length > MODELS_IN_CHART ? [...models.slice(0, MODELS_IN_CHART), "Others"] : models;
  const chart = h("div", { class: "stack" });

  /** @param {string} measure */
  function draw(measure) {
    const values = new Map(days.map((day) => [isoDay(day), series.map(() => 0)]));
    for (const group of groups) {
      const column = values.get(group.day);
      if (column)
        column[Math.min(models.indexOf(group.model), MODELS_IN_CHART)] += (
          measure === "cost" ? costOf : tokensOf
        )(group);
    }
    const columns = days.map((day) => ({
      label: dayOf(day, "UTC"),
      values: values.get(isoDay(day)) ?? [],
    }));
    return fill(chart, BarChart(series, columns, measure === "cost" ? dollars : short));
  }
  const measures =
    hasCosts &&
    Segments(
      "Measure",
      [
        ["cost", "Cost"],
        ["tokens", "Tokens"],
      ],
      "cost",
      draw,
    );
  return Card(hasCosts ? "By day" : "Tokens by day", draw(hasCosts ? "cost" : "tokens"), measures);
}

/** @param {UsageGroup} group */
async function sessionRow(group) {
  const session = group.session && (await get(sessionPath(group.session)).catch(doWithout));
  const name = session
    ? h("a", { href: sessionLink(session.id) }, titleOf(session))
    : h("span", { class: "hint" }, group.session ? "A deleted session" : "No session");
  return [name, ...cells(group)];
}
