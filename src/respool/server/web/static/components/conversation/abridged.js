import { h } from "../../lib/dom.js";

/** Says so if an entry was too long to be sent whole. @param {import("../../lib/types.js").Entry} entry */
export function Abridged({ id, abridged }) {
  if (!abridged) return null;
  const link = h("a", { href: `api/entries/${id}`, download: `${id}.json` }, "Download all of it");
  return h("p", { class: "hint" }, "This is too long to show whole. ", link);
}
