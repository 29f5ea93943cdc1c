import { ApiError } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { sendMessage } from "../../lib/messages.js";
import { LiveSession } from "../../state/live-session.js";
import { empty, problem, spinner } from "../common/states.js";
import { Conversation } from "../conversation/conversation.js";
import { TopBar } from "../shell/top-bar.js";
import { FolderBar } from "../worktrees/folder-bar.js";
import { agents } from "./agent-fields.js";
import { Banners } from "./banners.js";
import { Composer } from "./composer.js";
import { ContextMeter } from "./context-meter.js";
import { Header } from "./header.js";
import { Panel } from "./panel.js";
import { Queue } from "./queue.js";
import { SettingsButton } from "./settings.js";

/** @import { Agent, Setup } from "../../lib/types.js" */

/** What the parts of a session's page share. @typedef {{live: LiveSession, setup: Setup}} Stage */

/** @param {Setup} setup @param {string} id @param {string} entryId One to scroll to. @param {AbortSignal} signal */
export function SessionPage(setup, id, entryId, signal) {
  const element = h("div", { class: "session" }, h("div", { class: "loading" }, spinner()));
  const live = new LiveSession(id, signal, update);
  /** @type {ReturnType<typeof Loaded> | undefined} */
  let view;

  function update() {
    if (live.failure) return fill(element, TopBar("Session"), failure(live.failure));
    if (!live.session)
      return fill(
        element,
        TopBar("Session"),
        empty("alert", "The server cannot be reached", "This page keeps trying."),
      );
    if (!view) fill(element, (view = Loaded({ live, setup }, entryId, signal)).parts);
    return view.update();
  }
  return element;
}

/** @param {Stage} stage @param {string} entryId @param {AbortSignal} signal */
function Loaded(stage, entryId, signal) {
  const { live } = stage;
  const panel = Panel(stage, () => update());
  const header = Header(stage, panel);
  const folderBar = FolderBar(live);
  const conversation = Conversation(stage, entryId, signal);
  const [banners, settings] = [Banners(stage), SettingsButton(stage)];
  const queue = Queue(live, (message) => composer.take(message));
  const meter = ContextMeter(live, () => panel.toggle("context"));
  const composer = Composer(live.id, {
    async send(message, sending, key) {
      await sendMessage({ id: live.id, workspace: live.session?.workspace ?? null }, message, sending, key);
      conversation.follow();
      live.refresh();
    },
    hasShell: () => Boolean(live.session?.workspace),
    stop: () => live.stop(),
    planningChanged: (isOn) => (live.wantsPlan = isOn),
    extras: h("div", { class: "composer-extras" }, settings.element, meter.element),
  });

  /** @type {Agent[]} */
  let known = [];
  agents().then((all) => ((known = all), update()));

  let wasPlanning = false;

  function update() {
    const isPlanning = Boolean((live.activeRun ?? live.runs[0] ?? live.lastRun)?.planning);
    if (isPlanning !== wasPlanning) composer.setPlanning(isPlanning); // in between, it is the user's to set
    wasPlanning = isPlanning;
    composer.element.hidden = Boolean(live.session?.child_of); // it takes no input
    for (const part of [header, folderBar, conversation, banners, queue, settings, meter, panel])
      part.update();
    const agent = known.find((each) => each.name === live.session?.agent);
    composer.update(
      Boolean(live.activeRun),
      agent?.capabilities.steering ?? live.session?.agent === "builtin",
      live.activeRun?.recorded,
    );
  }

  composer.focus();
  const dock = h("div", { class: "dock" }, banners.element, queue.element, composer.element);
  const body = h(
    "div",
    { class: "session-body" },
    h("div", { class: "session-main" }, conversation.element, dock),
    panel.element,
  );
  return { parts: [header.element, folderBar.element, body], update };
}

/** @param {unknown} error */
function failure(error) {
  if (!(error instanceof ApiError && error.status === 404)) return problem(error, () => location.reload());
  const home = h("a", { class: "button", href: "#/" }, "Start a session");
  return empty(
    "question",
    "This session is not here",
    "It has been deleted, or the link is for another server.",
    home,
  );
}
