import { post, remove } from "../../lib/api.js";
import { agentName } from "../../lib/format.js";
import { entryNumber } from "../../state/turns.js";
import { Button, IconButton } from "../common/button.js";
import { toast } from "../common/toast.js";

/**
 * Pins or unpins an entry. An external agent compacts in its own way, so there it only removes a pin.
 * @param {import("../../state/live-session.js").LiveSession} live
 * @param {import("../../lib/types.js").Entry} entry
 * @param {string} noun What the entry is called.
 */
export function PinButton(live, entry, noun) {
  const agent = live.session?.agent ?? "builtin";
  const hasEffect = agent === "builtin";
  const isCompacted = () =>
    live.transcript.entries.some((each) => entryNumber(each.through_id) >= entryNumber(entry.id));

  async function pin() {
    await post(`${live.path}/pins`, { entry_id: entry.id });
    await live.measure();
    toast(
      isCompacted()
        ? `Pinned. This ${noun} is compacted already: the next compaction brings it back word for word.`
        : "Pinned. Compactions will keep it word for word.",
    );
  }

  async function unpin() {
    await remove(`${live.path}/pins/${entry.id}`);
    await live.measure();
  }

  if (!live.pins.includes(entry.id))
    return hasEffect && Boolean(entry.text?.trim()) && IconButton("pin", `Pin ${noun}`, pin);
  const label = hasEffect ? "Pinned" : `Pinned, which ${agentName(agent)} ignores`;
  const button = Button(label, unpin, { icon: "pin", kind: "quiet small pinned", title: `Unpin ${noun}` });
  button.ariaLabel = `Unpin ${noun}`;
  return button;
}
