import { h } from "../../lib/dom.js";
import { commandIn } from "../../lib/messages.js";
import { Draft } from "../../state/draft.js";
import { Button, IconButton } from "../common/button.js";
import { attempt } from "../common/toast.js";
import { Attachments } from "./attachments.js";

/** @import { Message } from "../../lib/types.js" */

/** @typedef {{mode: "queue" | "steer", planning?: true}} Sending A run's fields, other than its input. */

/**
 * @typedef {object} Handlers
 * @property {(message: Message, sending: Sending, key: string) => Promise<unknown>} send
 *   The key stays the same until the message changes, so sending again after a lost answer doubles nothing.
 * @property {() => boolean} hasShell Whether there is a workspace to run a `!command` in.
 * @property {() => unknown} [stop]
 * @property {(isOn: boolean) => unknown} [planningChanged]
 * @property {HTMLElement} [extras]
 */

const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

/** @param {string} place Names the draft, which outlasts a reload. @param {Handlers} handlers */
export function Composer(place, { send, hasShell, stop = () => {}, planningChanged, extras }) {
  const draft = new Draft(place);
  let [isSending, isBusy, canSteer, isElsewhere] = [false, false, false, false];

  const box = h("textarea", { rows: 1, "aria-label": "Message", oninput: changed, onkeydown, onpaste });
  const attachments = Attachments(draft, changed);
  const shellNote = h("p", { class: "hint shell-note" }, "This runs in the shell, and goes to no model.");
  const sendButton = IconButton("up", "Send", () => submit("queue"), "primary");
  const planButton = Button("Plan", () => setPlanning(planButton.ariaPressed !== "true"), {
    icon: "flag",
    kind: "quiet small collapsing",
    title: "Have the agent read and plan, and change nothing until you accept",
  });
  const queueButton = Button("Queue", () => submit("queue"), {
    title: "Send when this run has ended (Enter)",
  });
  const steerButton = Button("Steer", () => submit("steer"), {
    title: "Tell the agent after its current step (Ctrl+Enter)",
  });
  const stopButton = Button("Stop", stop, {
    icon: "stop",
    kind: "stop",
    title: "End this run and its processes (Esc)",
  });
  const endButton = Button("Stop recording", stop, {
    title: "End the record of this turn. The agent goes on until you interrupt it in its terminal.",
  });
  const bar = h(
    "div",
    { class: "composer-bar" },
    attachments.controls,
    planButton,
    extras,
    h("span", { class: "spacer" }),
    steerButton,
    queueButton,
    stopButton,
    endButton,
    sendButton,
  );
  const element = h(
    "div",
    { class: "composer", ondragover: (event) => event.preventDefault(), ondrop },
    attachments.element,
    shellNote,
    box,
    bar,
  );

  const isEmpty = () => !box.value.trim() && attachments.isEmpty();

  function changed() {
    attempt(() => draft.keepText(box.value));
    draw();
    resize();
  }

  function resize() {
    // Were the composer to shrink while the box is measured, the conversation above would lose its place.
    element.style.minHeight = `${element.offsetHeight}px`;
    box.style.height = "auto";
    if (box.scrollHeight) box.style.height = `${box.scrollHeight}px`;
    element.style.minHeight = "";
  }

  function draw() {
    box.placeholder = isBusy ? "Add to the queue, or steer the run" : "Ask, or say what to do";
    if (!isBusy && planButton.ariaPressed === "true") box.placeholder = "Say what to plan";
    if (isElsewhere) box.placeholder = "The agent is at work in its own terminal";
    [sendButton.hidden, sendButton.disabled] = [isBusy, isEmpty()];
    [stopButton.hidden, endButton.hidden] = [!isBusy || isElsewhere, !isElsewhere];
    queueButton.hidden = !isBusy || isEmpty();
    shellNote.hidden = !hasShell() || commandIn({ text: box.value, ...attachments.current() }) === null;
    steerButton.hidden = queueButton.hidden || !canSteer || !shellNote.hidden;
  }

  /** @param {"queue" | "steer"} mode */
  async function submit(mode) {
    await attachments.loaded();
    if (isEmpty() || isSending) return;
    const message = { text: box.value, ...attachments.current() };
    const planning = planButton.ariaPressed === "true" || undefined;
    isSending = true;
    try {
      await send(message, { mode, planning }, `${draft.key}-${mode}${planning ? "-plan" : ""}`);
    } finally {
      isSending = false;
    }
    if (box.value.startsWith(message.text)) box.value = box.value.slice(message.text.length); // typing may have gone on
    attachments.remove(message);
    focus();
  }

  /** Puts a message behind whatever is being written. @param {Message} message */
  function take(message) {
    box.value = [box.value, message.text].filter((text) => text.trim()).join("\n\n");
    attachments.append(message);
    focus();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.isComposing) return;
    if (event.key === "Escape" && isBusy && !isElsewhere) attempt(stop);
    const isForced = event.ctrlKey || event.metaKey;
    if (event.key !== "Enter" || event.shiftKey || (isTouchScreen() && !isForced)) return;
    event.preventDefault();
    attempt(() => submit(isForced && isBusy && canSteer ? "steer" : "queue"));
  }

  /** @param {ClipboardEvent} event */
  function onpaste(event) {
    const files = [...(event.clipboardData?.files ?? [])];
    const text = event.clipboardData?.getData("text");
    // A spreadsheet offers a picture of its cells beside their text, and a file manager the files' names.
    const isPictureOfText =
      text && files.every((file) => file.type.startsWith("image/") && !text.includes(file.name));
    if (!files.length || isPictureOfText) return;
    event.preventDefault();
    attachments.add(files);
  }

  /** @param {DragEvent} event */
  function ondrop(event) {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    attachments.add([...event.dataTransfer.files]);
  }

  /** Not on a phone, where the keyboard would cover the page. */
  function focus() {
    queueMicrotask(() => isTouchScreen() || box.focus());
  }

  /** @param {boolean} busy @param {boolean} steerable @param {boolean} recorded The run is in the agent's own terminal. */
  function update(busy, steerable, recorded = false) {
    [isBusy, canSteer, isElsewhere] = [busy, steerable && !recorded, recorded];
    draw();
  }

  /** @param {boolean} isOn */
  function setPlanning(isOn) {
    planButton.ariaPressed = `${isOn}`;
    planningChanged?.(isOn);
    draw();
  }

  box.value = draft.text;
  setPlanning(false);
  attachments.loaded().then(draw);
  requestAnimationFrame(resize);
  return { element, update, focus, take, setPlanning };
}
