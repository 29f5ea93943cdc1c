import { doWithout, get, remove } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { unmasked } from "../../lib/format.js";
import { Button } from "../common/button.js";

/** @typedef {{id: number, description: string}} Grant */

/** What is always allowed in a session's project, each with a button that takes it back. @param {string} session */
export function ProjectGrants(session) {
  const element = h("div", {
    class: "fold-body",
    role: "group",
    "aria-label": "Always allowed in this project",
    hidden: true,
  });

  async function load() {
    /** @type {Grant[]} */
    const grants = (await get("api/grants", { session })).data;
    element.hidden = !grants.length;
    fill(element, h("p", { class: "hint" }, "Always allowed in this project"), grants.map(row));
  }

  /** @param {Grant} grant */
  function row({ id, description }) {
    const revoke = () => remove(`api/grants/${id}`).finally(load);
    return h(
      "div",
      { class: "buttons" },
      Button(`Take back: ${unmasked(description)}`, revoke, { kind: "wrapping" }),
    );
  }

  load().catch(doWithout);
  return element;
}
