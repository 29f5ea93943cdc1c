import { h } from "../../lib/dom.js";

let made = 0;

const newId = () => `field-${made++}`;

/** @param {string} label @param {HTMLElement} control @param {import("../../lib/dom.js").Child} [hint] */
export function Field(label, control, hint) {
  control.id = newId();
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `${control.id}-hint` }, hint),
  );
}

/** @param {Record<string, string>} options Labels by value. @param {import("../../lib/dom.js").Props} props */
export function Select(options, props = {}) {
  return h(
    "select",
    props,
    Object.entries(options).map(([value, label]) => h("option", { value }, label)),
  );
}

/**
 * A few choices side by side.
 * @template {string} Value
 * @param {string} label
 * @param {[Value, string][]} options
 * @param {Value} chosen
 * @param {(value: Value) => unknown} choose
 */
export function Segments(label, options, chosen, choose) {
  const name = newId();
  const segments = options.map(([value, text]) => {
    const props = { type: "radio", name, checked: value === chosen, onchange: () => choose(value) };
    return h("label", {}, h("input", props), text);
  });
  return h("div", { class: "segments", role: "radiogroup", "aria-label": label }, segments);
}

/** A text box with suggestions, which may come later. @param {import("../../lib/dom.js").Props} props */
export function Suggesting(props) {
  const list = h("datalist", { id: newId() });
  const input = h("input", { list: list.id, autocomplete: "off", spellcheck: "false", ...props });
  /** @param {string[]} values */
  const suggest = (values) =>
    list.replaceChildren(...[...new Set(values)].map((value) => h("option", { value })));
  return { input, list, suggest };
}

/** A checkbox with its label. @param {string} label @param {() => unknown} [onchange] */
export function Choice(label, onchange) {
  const input = h("input", { type: "checkbox", onchange });
  return { input, element: h("label", { class: "choice" }, input, label) };
}
