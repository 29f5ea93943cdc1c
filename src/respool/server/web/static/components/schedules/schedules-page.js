import { patch, remove } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { inWords } from "../../lib/errors.js";
import { agentName, capitalised, moment } from "../../lib/format.js";
import { postOnce } from "../../lib/once.js";
import { sessionLink, sessionsChanged } from "../../lib/places.js";
import { CardsPage, Facts, NamedCard } from "../access/cards.js";
import { openDialog } from "../common/dialog.js";
import { empty, notice } from "../common/states.js";
import { toast } from "../common/toast.js";
import { FiringLine, openFirings, outcomeOf } from "./firings.js";
import { openScheduleForm } from "./schedule-form.js";
import { nameOf, schedulePath, shortened } from "./schedule.js";

/** @import { Setup } from "../../lib/types.js" */
/** @import { Reload, Tone } from "../access/cards.js" */
/** @import { Schedule } from "./schedule.js" */

const SHOWN_CHARACTERS = 300;

/** @param {Setup} setup @param {AbortSignal} signal */
export function SchedulesPage(setup, signal) {
  /** @param {Schedule[]} schedules @param {Reload} reload */
  function draw(schedules, reload) {
    if (!schedules.length)
      return empty(
        "clock",
        "No schedules yet",
        "A schedule sends a message to an agent at set times, while you are away.",
      );
    const warnings = new Set(schedules.flatMap((each) => each.warnings.map((warning) => inWords(warning))));
    return [
      warnings.size > 0 && notice("warning", "alert", [...warnings].join(" ")),
      ...schedules.map((each) => card(setup, each, reload)),
    ];
  }

  return CardsPage(
    "Schedules",
    "api/schedules",
    { label: "New schedule", open: (reload) => openScheduleForm(setup, null, reload) },
    draw,
    signal,
  );
}

/** @param {Setup} setup @param {Schedule} schedule @param {Reload} reload */
function card(setup, schedule, reload) {
  const { id, paused, trouble } = schedule;
  const send = postOnce();

  async function runNow() {
    if (schedule.check) toast("Running its check…");
    const firing = await send(`${schedulePath(id)}/run`, {});
    toast(outcomeOf(firing), firing.outcome === "failed" ? "alert" : "status");
    sessionsChanged();
    reload(id);
  }

  const togglePause = () => patch(schedulePath(id), { paused: !paused }).then(() => reload(id));
  /** @type {(import("../common/menu.js").MenuItem | false)[]} */
  const actions = [
    { label: "Run now", icon: "up", action: runNow },
    { label: "Firings", icon: "clock", action: () => openFirings(schedule) },
    { label: "Change", icon: "edit", action: () => openScheduleForm(setup, schedule, reload) },
    !isFinished(schedule) && {
      label: paused ? "Resume" : "Pause",
      icon: paused ? "check" : "pause",
      action: togglePause,
    },
    { label: "Delete", icon: "trash", isDangerous: true, action: () => confirmDelete(schedule, reload) },
  ];
  const element = NamedCard(
    nameOf(schedule),
    badge(schedule),
    actions,
    trouble && notice("warning", "alert", inWords({ message: trouble })),
    facts(setup, schedule),
  );
  element.dataset.id = id;
  return element;
}

/** @param {Schedule} schedule */
const isFinished = ({ paused, next_at }) => !paused && next_at === null;

/** @param {Schedule} schedule @returns {[string, Tone] | undefined} */
function badge(schedule) {
  if (schedule.paused) return ["Paused", schedule.pause_reason === "requested" ? "" : "danger"];
  if (schedule.trouble) return ["Needs attention", "warning"];
  return isFinished(schedule) ? ["No time left", ""] : undefined;
}

/** @param {Setup} setup @param {Schedule} schedule */
function facts(setup, schedule) {
  const { session_id, session, deliver, last_firing } = schedule;
  const fresh = [
    "A fresh one each time",
    session?.agent && agentName(session.agent),
    session?.model,
    session?.workspace,
  ];
  return Facts({
    When: schedule.when,
    Next: schedule.next_at && moment(schedule.next_at),
    Last: last_firing && FiringLine(last_firing, { hasDetail: !schedule.trouble }),
    Message: shortened(schedule.input, SHOWN_CHARACTERS),
    Session: session_id
      ? h("a", { href: sessionLink(session_id) }, "The same one each time")
      : fresh.filter(Boolean).join(" · "),
    Check: schedule.check && h("code", {}, shortened(schedule.check, SHOWN_CHARACTERS)),
    Chat: deliver && `${capitalised(deliver.bridge)}, ${deliver.chat}`,
    Webhook: schedule.webhook,
    Key: !setup.key && schedule.key,
  });
}

/** @param {Schedule} schedule @param {Reload} reload */
function confirmDelete(schedule, reload) {
  const text = h(
    "p",
    {},
    "Its list of firings goes with it. Its sessions stay, and a run in progress goes on.",
  );
  const action = () => remove(schedulePath(schedule.id)).then(() => reload(schedule.id));
  openDialog(`Delete ${nameOf(schedule)}?`, text, { confirm: "Delete", isDangerous: true, action });
}
