// Every node of the page is made here or by `icon`. A string is always text.

/** @typedef {Node | string | false | null | undefined | 0} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Props */

/**
 * A function among `props` listens to an event, as in `onclick`. What is false or missing is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} props
 * @param {...Child} children
 */
export function h(tag, props = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : `${value}`);
  }
  return fill(element, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const content = new DocumentFragment();
  for (const child of children.flat()) if (child) content.append(child);
  parent.replaceChildren(content);
  return parent;
}

/**
 * Like `fill`, but a child that stays is not touched, so it keeps its focus, selection and scroll position.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Remembers what was made for each key, for as long as each round asks for it.
 * @template View
 */
export class Keyed {
  /** @type {Map<string, View>} */
  #views = new Map();

  /**
   * @template Item
   * @param {Item[]} items
   * @param {(item: Item) => string} keyOf
   * @param {(item: Item) => View} make
   */
  map(items, keyOf, make) {
    const before = this.#views;
    this.#views = new Map();
    return items.map((item) => {
      const key = keyOf(item);
      const view = before.get(key) ?? make(item);
      this.#views.set(key, view);
      return view;
    });
  }
}

/**
 * Returns a function that redraws `parent`, but only when what `draw` depends on has changed.
 * @param {Element} parent
 * @returns {(dependsOn: unknown, draw: () => Child) => void}
 */
export function redrawing(parent) {
  let drawn = "";
  return (dependsOn, draw) => {
    const state = JSON.stringify([dependsOn]);
    if (state !== drawn) fill(parent, draw());
    drawn = state;
  };
}

/**
 * Sets a variable for the style sheets. The content security policy forbids `style` attributes.
 * @template {HTMLElement | SVGElement} Styled
 * @param {Styled} element
 * @param {Record<string, string | number>} variables
 */
export function styled(element, variables) {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, `${value}`);
  return element;
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string | number>} attributes
 * @param {...SVGElement} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}
