import { doWithout, get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { sessionLink } from "../../lib/places.js";
import { coalesced } from "../../lib/tasks.js";

/** @import { Session } from "../../lib/types.js" */

const MAX_CHILDREN = 1000;

/** Leads to the child session that works for a call. @param {string} sessionId @param {string} callId */
export function ChildLink(sessionId, callId) {
  const element = h("p", { class: "child-link", hidden: true });

  /** Call it once the child may exist. */
  const find = coalesced(async () => {
    if (!element.hidden) return;
    const query = { child_of: sessionId, archived: "any", limit: MAX_CHILDREN };
    /** @type {Session[]} */
    const children = (await get("api/sessions", query).catch(doWithout))?.data ?? [];
    const child = children.find((each) => each.child_of?.call_id === callId);
    if (!child) return;
    fill(element, h("a", { href: sessionLink(child.id) }, icon("branch"), "Open the child session"));
    element.hidden = false;
  });
  return { element, find };
}
