import { fill, h } from "../../lib/dom.js";
import { IconButton } from "../common/button.js";
import { loadInto } from "../common/states.js";
import { contextView } from "./context-view.js";
import { historyView } from "./history-view.js";

const VIEWS = {
  history: { title: "Checkpoints and branches", load: historyView },
  context: { title: "What the model sees", load: contextView },
};

/** @typedef {keyof typeof VIEWS} ViewName */

/** Beside the conversation. @param {import("./session-page.js").Stage} stage @param {() => void} toggled */
export function Panel(stage, toggled) {
  const element = h("aside", {
    class: "panel",
    hidden: true,
    onkeydown: (event) => event.key === "Escape" && toggle(null),
  });
  let body = h("div");
  /** @type {ViewName | null} */
  let shown = null;
  let revision = "";

  /** @param {ViewName | null} name */
  function toggle(name) {
    shown = name === shown ? null : name;
    element.hidden = !shown;
    if (shown) {
      element.ariaLabel = VIEWS[shown].title;
      [body, revision] = [h("div", { class: "panel-body" }), ""];
      fill(
        element,
        h(
          "header",
          {},
          h("h2", {}, element.ariaLabel),
          IconButton("close", "Close the panel", () => toggle(null)),
        ),
        body,
      );
    }
    toggled();
  }

  function update() {
    // A run in progress has a row in History.
    const current = `${stage.live.revision} ${shown === "history" && stage.live.session?.active_run_id}`;
    if (!shown || revision === current) return;
    revision = current;
    const { load } = VIEWS[shown];
    loadInto(body, () => load(stage));
  }
  return { element, toggle, update, shown: () => shown };
}
