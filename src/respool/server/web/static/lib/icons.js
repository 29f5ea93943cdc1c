import { svg } from "./dom.js";

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";
const SHEET = "M6 3h8l5 5v13H6zM14 3v5h5";

/** @param {number} x @param {number} y @param {number} r */
const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  alert: `${RING}M12 7.5v5.5M12 16.4v.1`,
  archive: "M3 5h18v4H3zM5 9v11h14V9M10 13h4",
  branch: `${circle(7, 5, 2)}${circle(7, 19, 2)}${circle(17, 7, 2)}M7 7v10M17 9c0 5-10 2-10 8`,
  chart: "M5 20v-7M12 20V4M19 20V9",
  check: "M5 12.5l4.5 4.5L19 7",
  chevron: "M9 6l6 6-6 6",
  clock: `${RING}M12 7v5l3.5 2`,
  close: "M6 6l12 12M18 6L6 18",
  compact: "M4 12h16M12 3v5M9 5.5L12 8.5l3-3M12 21v-5M9 18.5l3-3 3 3",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  disk: "M3 13l3-8h12l3 8v6H3zM3 13h18M7 16h.1M10.5 16h.1",
  down: "M12 5v14M6 13l6 6 6-6",
  download: "M12 4v11M7.5 10.5L12 15l4.5-4.5M5 20h14",
  edit: "M4 20l1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5",
  file: SHEET,
  files: `${SHEET}M12.5 10.5v4M10.5 12.5h4M10.5 17.5h4`,
  flag: "M6 21V4h12l-2.5 4.5L18 13H6",
  folder: "M3 5h6.5l2 3H21v11H3z",
  gauge: "M5.5 19a9 9 0 1 1 13 0M12 13l4-4.5",
  image: `M4 4h16v16H4zM4 17l5-5 7 8${circle(15, 9, 1.2)}`,
  key: `${circle(8, 16, 4)}M11 13l8.5-8.5M16.5 7.5l3 3`,
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  menu: "M4 7h16M4 12h16M4 17h16",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  more: circle(5, 12, 0.8) + circle(12, 12, 0.8) + circle(19, 12, 0.8),
  pause: `${RING}M10 9v6M14 9v6`,
  pin: "M8 3h8M9.5 3v6L6 14h12l-3.5-5V3M12 14v7",
  plus: "M12 5v14M5 12h14",
  question: `${RING}M9.5 9.5a2.5 2.5 0 1 1 3.7 2.2c-.8.5-1.2 1-1.2 1.8M12 16.7v.1`,
  rewind: "M4 4v5.5h5.5M4.3 9.3A8.2 8.2 0 1 1 4.5 15.5",
  search: `${circle(10.5, 10.5, 6.5)}M15.5 15.5L20 20`,
  settings: `M4 7h8M17 7h3M4 17h3M12 17h8${circle(14.5, 7, 2.5)}${circle(9.5, 17, 2.5)}`,
  shield: "M12 3l7.5 3v6c0 4.5-3.5 7.5-7.5 9-4-1.5-7.5-4.5-7.5-9V6z",
  stop: "M7 7h10v10H7z",
  terminal: "M5 7l5 5-5 5M13 18h6",
  thought: "M9.5 21h5M9 17.5v-2.3a6.5 6.5 0 1 1 6 0v2.3z",
  tool: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  trash: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  up: "M12 19V5M6 11l6-6 6 6",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const attributes = { class: `icon icon-${name}`, viewBox: "0 0 24 24", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}
