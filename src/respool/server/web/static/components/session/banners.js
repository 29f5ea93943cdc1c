// What the user should know about a session, right above where they type.

import { remove } from "../../lib/api.js";
import { h, redrawing } from "../../lib/dom.js";
import { sessionLink } from "../../lib/places.js";
import { Button, IconButton } from "../common/button.js";
import { notice } from "../common/states.js";
import { ApartNotice } from "./history-view.js";
import { undoRewind } from "./rewind-dialog.js";

const REWOUND = {
  both: "The conversation and the files were rewound.",
  conversation: "The conversation was rewound. The files stayed as they were.",
  files: "The files were rewound. The conversation stayed as it was.",
};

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

  function update() {
    const { isOffline, undo } = live;
    const successor = live.session?.successor_id;
    const apart = live.family?.apart;
    const processes = live.activeRun ? [] : live.processes;
    redraw([isOffline, undo, successor, apart, processes.map((each) => each.id)], () => [
      isOffline && notice("warning", "alert", "The connection is lost. Reconnecting…"),
      successor &&
        notice(
          "plain",
          "branch",
          "This work went on in another session.",
          h("a", { class: "button small", href: sessionLink(successor) }, "Open it"),
        ),
      ...processes.map(running),
      apart && ApartNotice(apart),
      undo &&
        notice(
          "plain",
          "rewind",
          live.session?.workspace ? REWOUND[undo.scope] : "The conversation was rewound.",
          Button("Undo", () => undoRewind(live, undo), { kind: "small" }),
          IconButton("close", "Dismiss", () => live.dismissUndo(), "quiet small"),
        ),
    ]);
  }
  return { element, update };
}
