// What the user should know about a session, right above where they type.

import { post, remove } from "../../lib/api.js";
import { h, redrawing } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { sessionLink } from "../../lib/places.js";
import { Button, IconButton } from "../common/button.js";
import { notice } from "../common/states.js";
import { ApartNotice } from "./history-view.js";
import { undoRewind } from "./rewind-dialog.js";

/** @param {{scope: import("../../lib/types.js").Scope, changedFiles: number}} rewind */
function whatWasRewound({ scope, changedFiles }) {
  const files = changedFiles ? `${counted(changedFiles, "file")} went back.` : "No file changed.";
  return scope === "files"
    ? `${files} The conversation stayed as it was.`
    : `The conversation was rewound. ${files}`;
}

/** @param {import("./session-page.js").Stage} stage */
export function Banners({ live }) {
  const element = h("div", { class: "banners", role: "status" });
  const redraw = redrawing(element);

  /** @param {{id: number, command: string}} process */
  function running({ id, command }) {
    const end = Button("End", () => remove(`${live.path}/processes/${id}`).then(live.measure), {
      kind: "small",
    });
    return notice("plain", "terminal", ["Still running: ", h("code", {}, command)], end);
  }

  /** @param {import("../../lib/types.js").Run} plan */
  function offer(plan) {
    async function accept() {
      await post(
        `${live.path}/runs`,
        { input: "Go ahead with the plan.", attended: true },
        `accept-${plan.id}`,
      );
      await live.refresh();
    }
    const text = "Nothing has been changed yet. Accept the plan, or say what to do otherwise.";
    return notice("plain", "flag", text, Button("Accept the plan", accept, { kind: "primary small" }));
  }

  function update() {
    const { isOffline, undo, openPlan } = live;
    const fresh = live.session?.reset_to_id;
    const successor = fresh ?? live.session?.successor_id;
    const apart = live.family?.apart;
    const processes = live.activeRun ? [] : live.processes;
    redraw([isOffline, undo, openPlan?.id, successor, apart, processes.map((each) => each.id)], () => [
      isOffline && notice("warning", "alert", "The connection is lost. Reconnecting…"),
      successor &&
        notice(
          "plain",
          "branch",
          fresh
            ? "This session was reset, and a fresh one took its place."
            : "This work went on in another session.",
          h("a", { class: "button small", href: sessionLink(successor) }, "Open it"),
        ),
      openPlan && offer(openPlan),
      ...processes.map(running),
      apart && ApartNotice(apart),
      undo &&
        notice(
          "plain",
          "rewind",
          live.session?.workspace ? whatWasRewound(undo) : "The conversation was rewound.",
          Button("Undo", () => undoRewind(live, undo), { kind: "small" }),
          IconButton("close", "Dismiss", () => live.dismissUndo(), "quiet small"),
        ),
    ]);
  }
  return { element, update };
}
