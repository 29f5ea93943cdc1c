import { h, styled } from "../../lib/dom.js";
import { percent, short } from "../../lib/format.js";

/** @import { Context } from "../../lib/types.js" */

const NEARLY = 0.9;

/** @param {Context} context */
export function fullness({ tokens, window, estimate, reported }) {
  return `${estimate && !reported ? "About " : ""}${short(tokens)}${window ? ` of ${short(window)}` : ""} tokens`;
}

/** @param {import("../../state/live-session.js").LiveSession} live @param {() => unknown} onclick */
export function ContextMeter(live, onclick) {
  const [ring, label] = [h("span", { class: "ring" }), h("span", {})];
  const element = h("button", { type: "button", class: "button quiet small meter", onclick }, ring, label);

  function update() {
    const context = live.context;
    element.hidden = !context?.tokens;
    if (!context) return;
    const share = context.window ? context.tokens / context.window : 0;
    styled(ring, { share }).hidden = !context.window;
    ring.classList.toggle("high", context.tokens > NEARLY * (context.compacts_at ?? Infinity));
    const count = `${context.estimate ? "~" : ""}${short(context.tokens)} tokens`;
    label.textContent = context.window ? percent(share) : count;
    element.title = element.ariaLabel = `The context holds ${fullness(context).toLowerCase()}`;
  }
  return { element, update };
}
