import { h, styled } from "../../lib/dom.js";
import { coloured } from "../common/shares.js";

const [LABELS, LABELS_ON_A_PHONE] = [5, 2];

/**
 * Stacked columns.
 * @param {string[]} series
 * @param {{label: string, values: number[]}[]} columns With a value for each series.
 * @param {(value: number) => string} format
 */
export function BarChart(series, columns, format) {
  /** @param {number[]} values */
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const top = roundedUp(Math.max(...columns.map((column) => sum(column.values))));
  const stride = Math.ceil(
    columns.length / (matchMedia("(width < 560px)").matches ? LABELS_ON_A_PHONE : LABELS),
  );
  const bars = columns.map(({ label, values }, place) => {
    const lines = values.flatMap((value, index) => (value ? [`${series[index]}: ${format(value)}`] : []));
    const title = [`${label}: ${format(sum(values))}`, ...lines].join("\n");
    const pieces = values.map(
      (value, index) => value && styled(coloured(h("i"), index), { share: value / top }),
    );
    const isLabelled = (columns.length - 1 - place) % stride === Math.floor(stride / 2);
    return h(
      "div",
      { class: "column", role: "img", title, "aria-label": title, "data-label": isLabelled && label },
      pieces,
    );
  });
  const scale = h(
    "div",
    { class: "scale", "aria-hidden": "true" },
    [top, top / 2, 0].map((value) => h("span", {}, format(value))),
  );
  const legend = series.map((name, index) =>
    h("li", {}, coloured(h("span", { class: "swatch" }), index), name),
  );
  return [
    h("div", { class: "chart" }, scale, h("div", { class: "columns" }, bars)),
    h("ul", { class: "legend inline" }, legend),
  ];
}

/** To a number whose half is round too. @param {number} value */
function roundedUp(value) {
  if (value <= 0) return 1;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((factor) => factor * unit >= value) ?? 10);
}
