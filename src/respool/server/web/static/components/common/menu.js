import { h, styled } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { IconButton } from "./button.js";
import { attempt } from "./toast.js";

/** @import { IconName } from "../../lib/icons.js" */
/** @typedef {{label: string, icon?: IconName, action: () => unknown, isDangerous?: boolean}} MenuItem */

const MARGIN = 8;

/** @param {string} label @param {() => (MenuItem | false)[]} items @param {IconName} name */
export function MenuButton(label, items, name = "more") {
  const button = IconButton(name, label, () =>
    openMenu(
      button,
      items().filter((item) => item !== false),
    ),
  );
  button.ariaHasPopup = "menu";
  return button;
}

/** @param {HTMLElement} anchor @param {MenuItem[]} items */
function openMenu(anchor, items) {
  const buttons = items.map((item) => {
    const onclick = () => {
      menu.hidePopover();
      attempt(item.action);
    };
    const props = { type: "button", role: "menuitem", class: item.isDangerous && "danger", onclick };
    return h("button", props, item.icon ? icon(item.icon) : h("span", { class: "icon" }), item.label);
  });
  const menu = h("div", { class: "menu", role: "menu", popover: "auto", onkeydown, ontoggle }, buttons);

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const index = buttons.findIndex((button) => button === document.activeElement);
    const next = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: -1 }[event.key];
    if (event.key === "Tab") menu.hidePopover();
    if (next === undefined) return;
    event.preventDefault();
    buttons.at(next % buttons.length)?.focus();
  }

  /** @param {ToggleEvent} event */
  function ontoggle(event) {
    anchor.ariaExpanded = `${event.newState === "open"}`;
    if (event.newState === "closed") menu.remove();
  }

  document.body.append(menu);
  menu.showPopover();
  place(menu, anchor.getBoundingClientRect());
  buttons[0].focus();
}

/** Below the anchor if it fits there, and else above. @param {HTMLElement} menu @param {DOMRect} anchor */
function place(menu, anchor) {
  const fitsBelow = anchor.bottom + menu.offsetHeight + MARGIN < innerHeight;
  const top = fitsBelow ? anchor.bottom + 4 : anchor.top - menu.offsetHeight - 4;
  const left = anchor.right - menu.offsetWidth;
  styled(menu, { top: `${Math.max(MARGIN, top)}px`, left: `${Math.max(MARGIN, left)}px` });
}
