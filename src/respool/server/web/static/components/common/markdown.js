import { fill, h } from "../../lib/dom.js";
import { MAX_CHARACTERS, knownBlocks, parse, prepare } from "../../lib/markdown.js";
import { coalesced, pause } from "../../lib/tasks.js";
import { CopyButton } from "./button.js";
import { LongText } from "./long-text.js";

/** @import { Tree } from "../../lib/markdown.js" */

const TAGS = new Set(
  "p h1 h2 h3 h4 h5 h6 ul ol li blockquote strong em s code span br hr thead tbody tr th td".split(" "),
);

// While text grows, its last block may still merge with the one before, as a list's next item does.
const UNSETTLED_BLOCKS = 2;
const LIVE_PAUSE_MS = 120;

/** @param {string} text */
export function Markdown(text) {
  const element = h("div", { class: "markdown" });
  const show = () => fill(element, knownBlocks(text)?.map(([, tree]) => build(tree)) ?? plain(text));
  if (!knownBlocks(text)) prepare([text]).then(show);
  return show();
}

/** Text that grows. Only the blocks that can still change are sent to be parsed again. */
export function LiveMarkdown() {
  const element = h("div", { class: "markdown" });
  let text = "";
  let settledLines = 0;
  let settledBlocks = 0;

  const render = coalesced(async () => {
    const tail = text
      .split(/\r\n?|\n/)
      .slice(settledLines)
      .join("\n");
    const blocks = knownBlocks(tail) ?? (await parse([tail]))?.[0];
    while (element.childNodes.length > settledBlocks) element.lastChild?.remove();
    element.append(...(blocks?.map(([, tree]) => build(tree)) ?? [plain(tail)]));
    if (blocks && blocks.length > UNSETTLED_BLOCKS) {
      settledBlocks += blocks.length - UNSETTLED_BLOCKS;
      settledLines += blocks[blocks.length - UNSETTLED_BLOCKS][0];
    }
    await pause(LIVE_PAUSE_MS + tail.length / 50);
  });

  /** @param {string} longer */
  function update(longer) {
    if (longer === text) return;
    text = longer;
    render();
  }
  return { element, update };
}

/** @param {string} text */
const plain = (text) =>
  text.length > MAX_CHARACTERS ? LongText(text, "words") : h("p", { class: "verbatim" }, text);

/** @param {Tree} tree @returns {Node} */
function build(tree) {
  if (typeof tree === "string") return new Text(tree);
  const [tag, attributes, branches] = tree;
  const children = branches.map(build);
  switch (tag) {
    case "pre":
      return codeBlock(attributes.language, h("code", {}, children));
    case "a":
      return h(
        "a",
        { href: attributes.href, title: attributes.href, target: "_blank", rel: "noreferrer" },
        children,
      );
    case "table":
      return h("div", { class: "table-frame" }, h("table", {}, children));
    default: {
      const name = /** @type {keyof HTMLElementTagNameMap} */ (TAGS.has(tag) ? tag : "span");
      return h(name, { class: attributes.class, start: attributes.start, title: attributes.title }, children);
    }
  }
}

/** @param {string} language @param {HTMLElement} code */
function codeBlock(language, code) {
  const copy = CopyButton("Copy code", () => code.textContent ?? "");
  return h(
    "div",
    { class: "code-block" },
    h("div", { class: "code-head" }, h("span", {}, language), copy),
    h("pre", {}, code),
  );
}
