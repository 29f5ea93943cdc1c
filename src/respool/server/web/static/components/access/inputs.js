// The inputs of the forms for keys, budgets and schedules. Each has a `read` that gives its value as the API takes it.

import { h } from "../../lib/dom.js";
import { Suggesting } from "../common/fields.js";

/** @typedef {{control: HTMLElement, read: () => unknown}} Input */

/** @param {string | null | undefined} value @param {import("../../lib/dom.js").Props} props */
export function TextInput(value, props = {}) {
  const control = h("input", {
    value,
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
    ...props,
  });
  return { control, read: () => control.value.trim() || null };
}

export const NameInput = () =>
  TextInput("", {
    required: true,
    maxlength: 100,
    pattern: "[A-Za-z0-9][A-Za-z0-9_.@\\-]*",
    title: "Letters, digits and _ . @ -, beginning with a letter or a digit",
  });

/** @param {string | null | undefined} value */
export function DollarsInput(value) {
  const control = h("input", {
    type: "number",
    min: 0,
    max: 1e12,
    step: "any",
    placeholder: "No limit",
    value,
  });
  return { control, read: () => control.value || null };
}

/** @param {number | null | undefined} value @param {number} max */
export function CountInput(value, max, min = 1) {
  const control = h("input", { type: "number", min, max, placeholder: "No limit", value });
  return { control, read: () => (control.value ? control.valueAsNumber : null) };
}

/** One value a line. @param {string[] | null | undefined} values @param {string} placeholder */
export function LinesInput(values, placeholder) {
  const props = { rows: 2, placeholder, spellcheck: "false", autocapitalize: "off" };
  const control = h("textarea", props, values?.join("\n"));
  return { control, read: () => control.value.split("\n").flatMap((line) => line.trim() || []) };
}

/** In the browser's time zone. @param {number | null | undefined} seconds Since the epoch. */
export function MomentInput(seconds) {
  const control = h("input", { type: "datetime-local", max: "4999-12-31T23:59" });
  if (seconds) {
    const minutes = Math.floor(seconds / 60) - new Date(seconds * 1000).getTimezoneOffset();
    control.valueAsNumber = minutes * 60_000;
  }
  return { control, read: () => (control.value ? new Date(control.value).getTime() / 1000 : null) };
}

/** By default the browser's. Its `list` of suggestions has to be put on the page. @param {string} [value] */
export function ZoneInput(value = Intl.DateTimeFormat().resolvedOptions().timeZone) {
  const { input, list, suggest } = Suggesting({ value, maxlength: 100 });
  suggest(["UTC", ...Intl.supportedValuesOf("timeZone")]);
  return { control: input, list, read: () => input.value.trim() || "UTC" };
}

/** @param {Record<string, Input>} inputs */
export const valuesOf = (inputs) =>
  Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.read()]));

/**
 * Returns a function that gives only what has been edited since, so that saving undoes nobody else's change.
 * @param {Record<string, Input>} inputs
 */
export function watchEdits(inputs) {
  const before = valuesOf(inputs);
  return () => {
    const values = Object.entries(valuesOf(inputs));
    return Object.fromEntries(
      values.filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name])),
    );
  };
}
