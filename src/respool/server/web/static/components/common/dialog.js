import { fill, h } from "../../lib/dom.js";
import { Button, IconButton } from "./button.js";
import { guardEdits } from "./edit-guard.js";
import { notice } from "./states.js";
import { messageIn } from "./toast.js";

/** @import { Child } from "../../lib/dom.js" */

/**
 * @typedef {object} DialogOptions
 * @property {string} [confirm] The label of the main button.
 * @property {string} [cancel] The label of the button that closes it.
 * @property {() => unknown} [action] What that does. If it throws, the dialog stays open and says why.
 * @property {boolean} [isDangerous]
 * @property {boolean} [isWide]
 * @property {Child} [extras] More buttons.
 */

/** @param {string} title @param {Child} content @param {DialogOptions} options */
export function openDialog(title, content, options = {}) {
  const close = () => dialog.close();
  const complaint = h("div", { class: "dialog-complaint" });
  const submit = h(
    "button",
    { class: `button ${options.isDangerous ? "danger" : "primary"}` },
    options.confirm,
  );
  const cancel = Button(options.cancel ?? (options.confirm ? "Cancel" : "Close"), close);
  const form = h(
    "form",
    { onsubmit },
    h("header", {}, h("h2", {}, title), IconButton("close", "Dismiss", close)),
    h("div", { class: "dialog-body" }, content),
    complaint,
    h("footer", {}, h("div", { class: "dialog-extras" }, options.extras), cancel, options.confirm && submit),
  );
  const props = { class: options.isWide && "wide", "aria-label": title, onclose: () => dialog.remove() };
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", props, form);

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    try {
      await options.action?.();
      close();
    } catch (error) {
      fill(complaint, notice("danger", "alert", messageIn(error)));
    }
    submit.ariaBusy = null;
  }

  guardEdits(dialog, openDialog);
  document.body.append(dialog);
  dialog.showModal();
  /** @type {HTMLElement | null} */
  const field = dialog.querySelector(".dialog-body :is(textarea, select, input:not([type=radio]), :checked)");
  (field ?? cancel).focus();
  return { close, submit };
}
