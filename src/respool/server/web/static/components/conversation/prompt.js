import { get } from "../../lib/api.js";
import { h, redrawing } from "../../lib/dom.js";
import { capitalised, moment } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { messageOf } from "../../lib/messages.js";
import { isPrompt } from "../../state/turns.js";
import { Button, CopyButton, IconButton } from "../common/button.js";
import { Fold } from "../common/fold.js";
import { LongText } from "../common/long-text.js";
import { openRewind } from "../session/rewind-dialog.js";
import { Abridged } from "./abridged.js";
import { EraseButton, EraseRow } from "./erase-dialog.js";
import { Files, Images } from "./images.js";
import { PinButton } from "./pin-button.js";

/**
 * @param {import("../session/session-page.js").Stage} stage
 * @param {import("../../lib/types.js").Entry} entry
 * @param {boolean} opensTurn A message that steered a run has no checkpoint before it.
 */
export function Prompt({ live }, entry, opensTurn) {
  const text = entry.typed_text ?? entry.text ?? "";
  if (!isPrompt(entry)) {
    const line = [
      icon("file"),
      h("span", { class: "name" }, `${capitalised(entry.role ?? "system")} message`),
    ];
    const content = () => [LongText(entry.text ?? ""), Abridged(entry), EraseRow([entry, "message"])];
    return { element: Fold("line", line, content) };
  }
  const actions = h("div", { class: "actions" });
  const redraw = redrawing(actions);
  const bubble = h("div", { class: "bubble" }, Images(entry), Files(entry), text && LongText(text, "words"));

  /** @param {string} checkpointId */
  function waysBack(checkpointId) {
    async function edit() {
      const resend = await messageOf(entry);
      // Words that were sent to the model stay words, whatever they begin with.
      const wasCommand = text.startsWith("!") && (await get(`api/runs/${entry.run_id}`)).own_command;
      openRewind(live, checkpointId, { title: "Edit and resend", resend, wasCommand });
    }
    const rewind = () =>
      openRewind(live, checkpointId, { title: "Rewind to before this message", quote: text });
    return [
      IconButton("edit", "Edit and resend", edit),
      Button("Rewind", rewind, {
        icon: "rewind",
        kind: "quiet small",
        title: "Rewind to before this message",
      }),
    ];
  }

  function update() {
    const before = opensTurn && live.transcript.landmarks.get(entry.id)?.before_id;
    redraw([before, live.pins.includes(entry.id)], () => [
      entry.created_at && h("time", {}, moment(entry.created_at)),
      CopyButton("Copy message", () => text),
      PinButton(live, entry, "message"),
      EraseButton(entry, "message"),
      ...(before ? waysBack(before) : []),
    ]);
  }
  return { element: h("div", { class: "prompt" }, bubble, Abridged(entry), actions), update };
}
