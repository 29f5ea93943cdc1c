const TEXT_FIELDS = "textarea, input:not([type=checkbox], [type=radio])";

/**
 * Makes Esc ask before it closes a dialog whose text was edited. So does a phone's back button.
 * @param {HTMLDialogElement} dialog
 * @param {(title: string, text: string, options: import("./dialog.js").DialogOptions) => unknown} ask Opens a dialog.
 */
export function guardEdits(dialog, ask) {
  /** @type {Map<HTMLInputElement, string>} What each field held when it first got the focus. */
  const before = new Map();

  /** @param {Event} event */
  function askIfEdited(event) {
    if (!event.cancelable || [...before].every(([field, text]) => field.value === text)) return;
    event.preventDefault();
    ask("Discard your changes?", "What you have typed here will be lost.", {
      confirm: "Discard",
      cancel: "Keep editing",
      isDangerous: true,
      action: () => dialog.close(),
    });
  }

  dialog.addEventListener("focusin", (event) => {
    const field = /** @type {HTMLInputElement} */ (event.target);
    if (field.matches(TEXT_FIELDS) && !before.has(field)) before.set(field, field.value);
  });
  // A browser lets a page refuse `cancel` only once in a row, so the key itself is caught too.
  dialog.addEventListener(
    "keydown",
    (event) => event.key === "Escape" && !event.isComposing && askIfEdited(event),
  );
  dialog.addEventListener("cancel", askIfEdited);
}
