// The page that keys, budgets and schedules share: a list of cards, each with a menu.

import { getAll } from "../../lib/api.js";
import { h, styled } from "../../lib/dom.js";
import { Button } from "../common/button.js";
import { MenuButton } from "../common/menu.js";
import { loadInto } from "../common/states.js";
import { TopBar } from "../shell/top-bar.js";

/** @import { Child } from "../../lib/dom.js" */
/** @typedef {"warning" | "danger" | ""} Tone */
/** @typedef {(name?: string) => void} Reload Loads the list again, and then gives the focus to the card with that name or `data-id`. */

const POLL_MS = 5000;

/** @param {Element | null | undefined} card */
const nameOfCard = (card) => card?.getAttribute("data-id") ?? card?.ariaLabel ?? undefined;

/**
 * @template Item
 * @param {string} title
 * @param {string} path The route that lists the items.
 * @param {{label: string, open: (reload: Reload) => unknown}} adding
 * @param {(items: Item[], reload: Reload) => Child} draw
 * @param {AbortSignal} [signal] For items that change by themselves. Until it aborts, the list keeps up.
 */
export function CardsPage(title, path, adding, draw, signal) {
  let shown = "";
  const body = h("div", { class: "report" });
  const add = Button(adding.label, () => adding.open(reload), { icon: "plus", kind: "primary" });

  /** @param {string} [name] */
  function reload(name) {
    loadInto(body, async () => {
      const items = await getAll(path);
      const content = draw(items, reload);
      shown = JSON.stringify(items);
      if (name) setTimeout(focusOn, 0, name);
      return content;
    });
  }

  /** The button that had the focus went with the old list. @param {string} name */
  function focusOn(name) {
    const card = [...body.children].find((each) => nameOfCard(each) === name);
    (card?.querySelector("button") ?? add).focus();
  }

  /** An open menu or dialog keeps the card that it belongs to. A look that fails leaves the list as it is. */
  async function keepUp() {
    if (document.hidden) return;
    const items = await getAll(path).catch(() => null);
    const isInUse = document.querySelector("dialog[open], .menu");
    if (!items || isInUse || signal?.aborted || JSON.stringify(items) === shown) return;
    reload(nameOfCard(document.activeElement?.closest(".card")));
  }

  if (signal) {
    const timer = setInterval(keepUp, POLL_MS);
    signal.addEventListener("abort", () => clearInterval(timer));
    document.addEventListener("visibilitychange", keepUp, { signal });
  }
  reload();
  return [TopBar(title, add), h("div", { class: "scroll" }, body)];
}

/**
 * @param {string} name
 * @param {[label: string, tone: Tone] | undefined} badge
 * @param {(import("../common/menu.js").MenuItem | false)[]} actions
 * @param {...Child} content
 */
export function NamedCard(name, badge, actions, ...content) {
  const head = h(
    "div",
    { class: "named-head" },
    h("h2", {}, name),
    badge && h("span", { class: `badge ${badge[1]}` }, badge[0]),
    actions.length && MenuButton(`Actions for ${name}`, () => actions),
  );
  return h("section", { class: "card named", "aria-label": name }, head, ...content);
}

/** A bar of how much of a limit is spent. @param {string} text @param {number} spent @param {number} limit @param {number} warnAt */
export function SpendBar(text, spent, limit, warnAt = 1) {
  const share = spent < limit ? spent / limit : 1;
  const tone = share === 1 ? "danger" : share >= warnAt ? "warning" : "";
  const props = {
    class: `spend-bar ${tone}`,
    role: "meter",
    "aria-label": "Spent",
    "aria-valuenow": Math.floor(100 * share),
    "aria-valuetext": text,
  };
  return h("div", {}, h("b", {}, text), h("div", props, styled(h("span"), { share })));
}

/** Those without a value are left out. @param {Record<string, import("../../lib/dom.js").Leaf>} facts By their labels. */
export function Facts(facts) {
  const given = Object.entries(facts).filter(([, value]) => value);
  const pairs = given.flatMap(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]);
  return h("dl", { class: "named-facts" }, pairs);
}

/** A limit that someone has set, so it is not rounded. @param {string} amount */
export const exactDollars = (amount) =>
  Number(amount).toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits: 12 });
