import { Keyed, arrange, h } from "../../lib/dom.js";
import { entryNumber } from "../../state/turns.js";
import { Button, IconButton } from "../common/button.js";
import { empty } from "../common/states.js";
import { attempt, toast } from "../common/toast.js";
import { LiveEnd } from "./live-end.js";
import { Scroller } from "./scroller.js";
import { TurnView } from "./turn.js";
import { UnfinishedResponses } from "./unfinished.js";

const ENTRIES_AT_A_JUMP = 1000;

/** @param {import("../session/session-page.js").Stage} stage @param {string} entryId @param {AbortSignal} signal */
export function Conversation(stage, entryId, signal) {
  const { live } = stage;
  const older = Button("Show older turns", () => live.loadOlder(), { kind: "quiet small older" });
  const nothing = empty("thought", "Nothing has been said yet", "Write a message below to begin.");
  const end = LiveEnd(live);
  const opening = UnfinishedResponses();
  const thread = h("div", { class: "thread" });
  const latest = IconButton("down", "Go to the latest message", () => scroller.follow(), "latest");
  const scroller = Scroller(thread, signal, (isFollowing) => (latest.hidden = isFollowing));
  /** @type {Keyed<ReturnType<typeof TurnView>>} */
  let turns = new Keyed();
  let transcript = live.transcript;

  function update() {
    if (transcript !== live.transcript) {
      [transcript, turns] = [live.transcript, new Keyed()];
      scroller.follow();
    }
    const views = turns.map(
      transcript.turns,
      (turn) => turn.id,
      () => TurnView(stage),
    );
    views.forEach((view, index) => view.update(transcript.turns[index], index === views.length - 1));
    end.update();
    opening.update(transcript.unfinishedAfter(null));
    const isEmpty = !(views.length || live.runs.length || transcript.unfinished.length);
    const top = transcript.hasMore ? [older] : isEmpty ? [nothing] : [opening.element];
    scroller.keepingPlace(() => arrange(thread, [...top, ...views.map((view) => view.element), end.element]));
  }

  async function jump() {
    while (
      transcript.hasMore &&
      !signal.aborted &&
      entryNumber(transcript.entries[0].id) > entryNumber(entryId)
    ) {
      await live.loadOlder(ENTRIES_AT_A_JUMP);
    }
    const found = thread.querySelector(`[data-entry="${CSS.escape(entryId)}"]`);
    if (found) scroller.reveal(found);
    else if (!signal.aborted)
      toast("That message is on a branch that was rewound. Open History to go back to it.");
  }

  const nearTop = new IntersectionObserver((seen) => seen.at(-1)?.isIntersecting && older.click(), {
    root: scroller.element,
    rootMargin: "300px",
  });
  nearTop.observe(older);
  signal.addEventListener("abort", () => nearTop.disconnect());
  if (entryId) queueMicrotask(() => attempt(jump));
  return {
    element: h("div", { class: "conversation" }, scroller.element, latest),
    update,
    follow: scroller.follow,
  };
}
