import { patch } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { postOnce } from "../../lib/once.js";
import { CountInput, DollarsInput, TextInput, ZoneInput, valuesOf } from "../access/inputs.js";
import { openDialog } from "../common/dialog.js";
import { Field, Select } from "../common/fields.js";
import { Group, Either, Pair, withoutNulls } from "./form-parts.js";
import { nameOf, schedulePath } from "./schedule.js";
import { TargetFields } from "./target-fields.js";

/** @import { Setup } from "../../lib/types.js" */
/** @import { Part } from "./form-parts.js" */
/** @import { Schedule } from "./schedule.js" */

const BRIDGES = { "": "None", telegram: "Telegram", slack: "Slack", discord: "Discord" };

/** @param {Setup} setup @param {Schedule | null} schedule Null for a new one. @param {import("../access/cards.js").Reload} reload */
export async function openScheduleForm(setup, schedule, reload) {
  const name = NameField(schedule);
  const message = MessageField(schedule);
  const times = TimeFields(schedule);
  const target = await TargetFields(setup, schedule);
  const check = CheckField(schedule);
  const limits = LimitFields(schedule?.limits);
  const chat = ChatFields(schedule?.deliver);
  const webhook = WebhookField(schedule);
  const parts = [name, message, times, target, check, limits, chat, webhook];
  const before = parts.map((part) => JSON.stringify(part.read()));
  const send = postOnce();

  async function action() {
    // Of one that exists only the edited parts are sent, so that saving undoes nobody else's change.
    const values = parts.map((part) => part.read());
    const body = Object.assign(
      {},
      ...values.filter((each, index) => !schedule || JSON.stringify(each) !== before[index]),
    );
    const saved = schedule ? await patch(schedulePath(schedule.id), body) : await send("api/schedules", body);
    reload(saved.id);
  }

  const fields = [
    name.element,
    message.element,
    times.element,
    target.element,
    Group("Limits of each run", Boolean(schedule?.limits), limits.element),
    !setup.key?.is_chat_only && Group("Check first", Boolean(schedule?.check), check.element),
    // Only the operator may address a bridge's chats.
    Group(
      "Send the result",
      Boolean(schedule?.deliver || schedule?.webhook),
      !setup.key && chat.element,
      webhook.element,
    ),
  ];
  openDialog(schedule ? `Change ${nameOf(schedule)}` : "New schedule", fields, {
    confirm: schedule ? "Save" : "Create",
    action,
  });
}

/** @param {Schedule | null} schedule @returns {Part} */
function NameField(schedule) {
  const name = TextInput(schedule?.name, { maxlength: 200, placeholder: "Optional" });
  return { element: Field("Name", name.control), read: () => valuesOf({ name }) };
}

/** @param {Schedule | null} schedule @returns {Part} */
function MessageField(schedule) {
  const box = h("textarea", { rows: 3, required: true }, schedule?.input);
  return { element: Field("Message", box), read: () => ({ input: box.value }) };
}

/** @param {Schedule | null} schedule @returns {Part} */
function TimeFields(schedule) {
  const cron = TextInput(schedule?.cron, { required: true, maxlength: 200, placeholder: "0 9 * * MON-FRI" });
  // The server gives the time as the zone's own clocks show it, and takes it so.
  const at = TextInput(schedule?.at?.slice(0, 16), {
    type: "datetime-local",
    required: true,
    max: "4999-12-31T23:59",
  });
  const tz = ZoneInput(schedule?.tz);
  const kind = Either("When", schedule?.at ? "Once" : "Repeating", {
    Repeating: {
      element: Field("Cron", cron.control, "Minute, hour, day of the month, month and weekday."),
      read: () => valuesOf({ cron, tz }),
    },
    Once: { element: Field("Date and time", at.control), read: () => valuesOf({ at, tz }) },
  });
  return {
    element: h("div", { class: "field-group" }, kind.element, Field("Time zone", tz.control), tz.list),
    read: kind.read,
  };
}

/** @param {Schedule | null} schedule @returns {Part} */
function CheckField(schedule) {
  const box = h("textarea", { rows: 2, spellcheck: "false", autocapitalize: "off" }, schedule?.check);
  const hint = "It runs in the workspace at each time. The model is called only if it exits with 0.";
  return {
    element: Field("Command", box, hint),
    read: () => ({ check: box.value.trim() ? box.value : null }),
  };
}

/** @param {Schedule["limits"] | undefined} limits @returns {Part} */
function LimitFields(limits) {
  const inputs = {
    steps: CountInput(limits?.steps, 1e9),
    seconds: CountInput(limits?.seconds, 1e9, 0),
    tokens: CountInput(limits?.tokens, 1e15),
    cost_usd: DollarsInput(limits?.cost_usd),
  };
  inputs.seconds.control.step = "any";
  for (const { control } of Object.values(inputs)) control.placeholder = "The session’s";
  const element = Pair(
    Field("Steps", inputs.steps.control),
    Field("Seconds", inputs.seconds.control),
    Field("Tokens", inputs.tokens.control),
    Field("Dollars", inputs.cost_usd.control),
  );

  function read() {
    const given = withoutNulls(valuesOf(inputs));
    return { limits: Object.keys(given).length ? given : null };
  }
  return { element, read };
}

/** @param {Schedule["deliver"] | undefined} deliver @returns {Part} */
function ChatFields(deliver) {
  const bridge = Select(BRIDGES, { onchange: showAddress });
  bridge.value = deliver?.bridge ?? "";
  const kind = Select({ direct: "Direct", group: "Group or channel" });
  kind.value = deliver?.kind ?? "direct";
  const chat = TextInput(deliver?.chat, { required: true });
  const thread = TextInput(deliver?.thread, { placeholder: "None" });
  const address = h(
    "fieldset",
    { class: "field-group" },
    Pair(Field("Kind of chat", kind), Field("Chat id", chat.control), Field("Thread id", thread.control)),
  );

  function showAddress() {
    address.hidden = address.disabled = !bridge.value;
  }

  showAddress();
  const chosen = () =>
    withoutNulls({ bridge: bridge.value, kind: kind.value, ...valuesOf({ chat, thread }) });
  return {
    element: h("div", { class: "field-group" }, Field("Chat app", bridge), address),
    read: () => ({ deliver: bridge.value ? chosen() : null }),
  };
}

/** @param {Schedule | null} schedule @returns {Part} */
function WebhookField(schedule) {
  const webhook = TextInput(schedule?.webhook, { maxlength: 64, placeholder: "None" });
  return {
    element: Field("Webhook", webhook.control, "Its name in the server’s config."),
    read: () => valuesOf({ webhook }),
  };
}
