import { get } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { capitalised, counted, short } from "../../lib/format.js";
import { Button } from "../common/button.js";
import { Fold } from "../common/fold.js";
import { LongText } from "../common/long-text.js";
import { Shares } from "../common/shares.js";
import { openCompact } from "./compact-dialog.js";
import { fullness } from "./context-meter.js";

/** @import { Context, Entry, ToolDefinition } from "../../lib/types.js" */

/** @type {Record<string, string>} */
const KINDS = { user: "User", assistant: "Model", tool_result: "Result" };

/** @param {import("./session-page.js").Stage} stage */
export async function contextView({ live }) {
  /** @type {Context} */
  const context = await get(`${live.path}/context`);
  const { instructions, tools, messages } = context;
  /** @param {string} kind */
  const sum = (kind) => messages.reduce((total, each) => total + (each.kind === kind ? each.tokens : 0), 0);
  /** @type {[string, number][]} */
  const parts = [
    ["Instructions and tools", instructions.tokens + tools.tokens],
    ["Your messages and summaries", sum("user")],
    ["The model’s messages", sum("assistant")],
    ["Tool results", sum("tool_result")],
  ];
  const definitions = tools.definitions.map(definitionOf).join("\n\n");
  const note = context.estimate
    ? "The agent keeps its own context, so the sizes of the parts are estimates. Its instructions and tools are not among them."
    : context.compacts_at && `Older turns are compacted at ${short(context.compacts_at)} tokens.`;
  return [
    h(
      "div",
      { class: "row" },
      h("strong", {}, fullness(context)),
      Button("Compact", () => openCompact(live), { icon: "compact", kind: "small" }),
    ),
    Shares(parts, short, context.window),
    note && h("p", { class: "hint" }, note),
    h(
      "div",
      { class: "context-items" },
      instructions.text && item("System", instructions.text, instructions.tokens),
      tools.names.length && item("Tools", tools.names.join(", "), tools.tokens, definitions),
      messages.map((each) => messageItem(each, live.pins.includes(each.entry_id))),
    ),
  ];
}

/** @param {Context["messages"][number]} message @param {boolean} isPinned */
function messageItem(message, isPinned) {
  if (message.compaction) {
    const line = [
      h("span", { class: "name" }, "In the place of older turns"),
      h("span", { class: "gist" }),
      h("small", {}, short(message.tokens)),
    ];
    const fold = Fold("context-item summary", line, () => LongText(textOf(message)));
    fold.open = true;
    return fold;
  }
  const isInstruction = message.role && message.role !== "user";
  const label = isInstruction ? "System" : (KINDS[message.kind] ?? capitalised(message.kind));
  const fold = item(label, textOf(message), message.tokens);
  if (isPinned) fold.querySelector(".gist")?.after(h("span", { class: "badge" }, "Pinned"));
  return fold;
}

/** @param {ToolDefinition} tool */
function definitionOf({ name, description, parameters }) {
  return [name, description, parameters && JSON.stringify(parameters)].filter(Boolean).join("\n");
}

/** @param {Entry} entry */
function textOf({ reasoning, text, calls = [], images, files = [] }) {
  const parts = [
    reasoning,
    text,
    ...calls.map((call) => `${call.name} ${call.arguments}`),
    images && `[${counted(images.length, "image")}]`,
    ...files.map((file) => `[${file.name ?? "A file"}]`),
  ];
  return parts.filter(Boolean).join("\n\n");
}

/** @param {string} label @param {string} text @param {number} tokens @param {string} whole What it opens to. */
function item(label, text, tokens, whole = text) {
  const line = [
    h("span", { class: "name" }, label),
    h("span", { class: "gist" }, text.slice(0, 120)),
    h("small", {}, short(tokens)),
  ];
  return Fold("context-item", line, () => LongText(whole));
}
