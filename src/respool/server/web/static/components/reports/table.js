import { h } from "../../lib/dom.js";

/** @param {string[]} columns @param {import("../../lib/dom.js").Child[][]} rows */
export function Table(columns, rows) {
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      columns.map((name) => h("th", {}, name)),
    ),
  );
  const body = h(
    "tbody",
    {},
    rows.map((cells) =>
      h(
        "tr",
        {},
        cells.map((cell) => h("td", {}, cell)),
      ),
    ),
  );
  return h("div", { class: "table-frame" }, h("table", { class: "report-table" }, head, body));
}
