// Makes a double click, a double tap and a held or repeated key one action, for every control on the page.
// The first half may bring up another control in the same place, which nobody has read yet.

const PAUSE_MS = 800;
const CONTROLS = "button, a[href]";

/** The last click on a control. `slop` is how far a second one may stray. */
let lastClick = { x: 0, y: 0, slop: 0, at: -Infinity };
/** The controls that are shown as taking no click. @type {Set<Element>} */
let paused = new Set();
let frame = 0;
/** When Enter or Space last set something off, with nothing else done since. */
let lastKeyAt = -Infinity;
/** Where the key that is down was pressed. @type {EventTarget | null} */
let pressedIn = null;

export function ignoreRepeats() {
  addEventListener("click", onClick, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
  addEventListener("input", () => (lastKeyAt = -Infinity), { capture: true });
}

/** @param {Event} event @param {string} selector */
const closest = ({ target }, selector) => (target instanceof Element ? target.closest(selector) : null);

/** @param {Event} event */
function drop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

/** @param {MouseEvent} event */
function onClick(event) {
  if (!event.detail) return; // from a key or a script
  lastKeyAt = -Infinity;
  const control = closest(event, CONTROLS);
  if (event.detail > 1 && (control || closest(event, ".choice, .segments"))) return drop(event);
  if (!control) return;
  if (underLastClick(event.timeStamp).has(control)) return drop(event);
  const isTouch = event instanceof PointerEvent && event.pointerType === "touch";
  lastClick = { x: event.clientX, y: event.clientY, slop: isTouch ? 16 : 3, at: event.timeStamp };
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(showPause);
}

/** The controls that a second half could hit at that time. @param {number} time */
function underLastClick(time) {
  const { x, y, slop, at } = lastClick;
  const steps = time - at < PAUSE_MS ? [-slop, 0, slop] : [];
  const hit = steps.flatMap((dx) => steps.map((dy) => document.elementFromPoint(x + dx, y + dy)));
  return new Set(hit.flatMap((element) => element?.closest(CONTROLS) ?? []));
}

function showPause() {
  const now = performance.now();
  const under = underLastClick(now);
  for (const control of paused) if (!under.has(control)) control.ariaDisabled = null;
  for (const control of under) control.ariaDisabled = "true";
  paused = under;
  if (now - lastClick.at < PAUSE_MS) frame = requestAnimationFrame(showPause);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isOnControl = closest(event, CONTROLS);
  const isEnter = event.key === "Enter" && !event.isComposing;
  if (!isEnter && !(event.key === " " && isOnControl)) {
    lastKeyAt = -Infinity;
    return;
  }
  const isInText = closest(event, "textarea");
  // Holding Enter makes new lines, but only in the text where it was pressed.
  const isHeld = event.repeat && !(isInText && event.target === pressedIn);
  if (isHeld || event.timeStamp - lastKeyAt < PAUSE_MS) return drop(event);
  pressedIn = event.target;
  if (isOnControl || closest(event, "form input")) lastKeyAt = event.timeStamp;
}
