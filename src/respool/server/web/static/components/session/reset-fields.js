import { h } from "../../lib/dom.js";
import { TextInput, ZoneInput, valuesOf, watchEdits } from "../access/inputs.js";
import { Field } from "../common/fields.js";

/** When a session with a key starts afresh. @param {import("../../lib/types.js").Session["reset"]} reset */
export function ResetFields(reset) {
  const idle = h("input", {
    type: "number",
    min: 0,
    max: 1e7,
    step: "any",
    placeholder: "Never",
    value: reset?.idle_minutes,
  });
  const inputs = {
    daily_at: TextInput(reset?.daily_at, { type: "time" }),
    tz: ZoneInput(reset?.daily_at ? reset.tz : undefined),
    idle_minutes: { control: idle, read: () => idle.valueAsNumber || null },
  };
  const edited = watchEdits(inputs);
  const element = h(
    "div",
    { class: "field-group" },
    h(
      "div",
      { class: "field-pair" },
      Field("Start afresh daily at", inputs.daily_at.control),
      Field("Time zone", inputs.tz.control),
      inputs.tz.list,
    ),
    Field(
      "Start afresh after idle minutes",
      idle,
      "The next message to its key then gets a fresh session, and this one is archived.",
    ),
  );
  return { element, edits: () => (Object.keys(edited()).length ? { reset: valuesOf(inputs) } : {}) };
}
