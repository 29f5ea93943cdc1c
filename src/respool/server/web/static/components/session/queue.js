import { ApiError, patch, post } from "../../lib/api.js";
import { h, redrawing } from "../../lib/dom.js";
import { queuedMessage } from "../../lib/messages.js";
import { Button, IconButton } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { Field } from "../common/fields.js";
import { toast } from "../common/toast.js";
import { attachedNote } from "./attachments.js";

/** @import { Message, PendingMessage, Run } from "../../lib/types.js" */

const WHY_HELD = {
  stopped: "a run was stopped",
  interrupted: "the server stopped during a run",
  failed: "a run failed",
  rewound: "the session was rewound",
};

/**
 * What was sent, and is not in the history yet.
 * @param {import("../../state/live-session.js").LiveSession} live
 * @param {(message: Message) => void} giveBack Puts a message in the message box.
 */
export function Queue(live, giveBack) {
  const element = h("div", { class: "queue" });
  const redraw = redrawing(element);

  /** @param {Run} run */
  const send = (run) => post(`api/runs/${run.id}/resume`, { attended: true }).then(live.refresh);

  /** @param {Run} run */
  async function withdraw(run) {
    const message = await queuedMessage(run.id);
    try {
      await post(`api/runs/${run.id}/withdraw`);
    } catch (error) {
      // The server may have withdrawn it all the same, and this would then be the only copy.
      if (error instanceof ApiError && error.isPassing) giveBack(message);
      throw error;
    }
    giveBack(message);
    await live.refresh();
  }

  /** @param {Run} run @param {PendingMessage} message */
  function edit(run, { text, files, images }) {
    const editor = h("textarea", { rows: 6 });
    editor.value = text;
    async function action() {
      try {
        await patch(`api/runs/${run.id}`, { text: editor.value });
      } catch (error) {
        if (!(error instanceof ApiError && error.code === "run_not_queued")) throw error;
        giveBack({ text: editor.value, images: [], files: [] });
        toast(`${error.message} It was not changed, and your version is in the message box.`, "alert");
      }
      await live.refresh();
    }
    const field = Field("Edited message", editor, attachedNote(files, images));
    openDialog("Edit the waiting message", field, { confirm: "Save", action });
  }

  /** @param {Run} run @param {PendingMessage} message */
  function row(run, message) {
    const isQueued = run.status === "queued";
    const { text, files, images } = message;
    const attached = attachedNote(files, images);
    const title = [text.slice(0, 2000), attached].join("\n").trim();
    return h(
      "li",
      { class: run.held && "held" },
      h("span", { class: "badge" }, run.held ? "On hold" : isQueued ? "Queued" : "Steering"),
      h("span", { class: "queue-text", title }, text.slice(0, 300), attached && h("small", {}, attached)),
      run.held && Button("Send now", () => send(run), { kind: "small" }),
      isQueued && IconButton("edit", "Edit", () => edit(run, message), "quiet small"),
      isQueued && IconButton("close", "Withdraw", () => withdraw(run), "quiet small"),
    );
  }

  function draw() {
    const rows = live.runs.flatMap((run) => waitingIn(run).map((message) => row(run, message)));
    const reason = live.runs.findLast((run) => run.hold_reason)?.hold_reason;
    const note = reason && `Paused, because ${WHY_HELD[reason]}. What is on hold waits until you send it.`;
    const list = h("ul", { "aria-label": "Waiting messages" }, rows);
    return rows.length > 0 && [note && h("p", { class: "queue-note", role: "status" }, note), list];
  }

  function update() {
    redraw(
      live.runs.map((run) => [run.id, run.status === "queued", run.hold_reason, waitingIn(run)]),
      draw,
    );
  }
  return { element, update };
}

/** A queued run is sent, edited and withdrawn as a whole, so it has one row. @param {Run} run @returns {PendingMessage[]} */
function waitingIn({ status, pending_input, pending_messages }) {
  // A message leaves `pending_input` as soon as its entry is heard of.
  const messages = pending_messages.slice(pending_messages.length - pending_input.length);
  if (status !== "queued" || messages.length < 2) return messages;
  const text = messages.map((each) => each.text).join("\n");
  const images = messages.reduce((sum, each) => sum + each.images, 0);
  return [{ text, images, files: messages.flatMap((each) => each.files) }];
}
