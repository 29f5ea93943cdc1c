// What can be told from a tool call's arguments. Each agent has its own names for the same things.

/** @typedef {Record<string, any>} Values */
/** @typedef {{path: string, note?: string, before?: string, after?: string, patch?: string}} Edit */

/** @param {string} text @returns {Values} */
function argumentsOf(text) {
  try {
    const value = JSON.parse(text);
    return value && typeof value === "object" ? value : {};
  } catch {
    return {}; // a model may write anything
  }
}

/** The first text under one of these names. @param {Values} values @param {string[]} names @returns {string | undefined} */
function first(values, ...names) {
  return names.map((name) => values?.[name]).find((value) => typeof value === "string");
}

/** Like `first`, and removes it. @param {Values} values @param {string[]} names */
function take(values, ...names) {
  const name = names.find((each) => typeof values?.[each] === "string");
  const value = first(values, ...names);
  if (name) delete values[name];
  return value;
}

/** `rest` is what the other fields do not tell. @param {string} text The arguments, as JSON. */
export function describe(text) {
  const values = argumentsOf(text);
  const isReadable = Object.keys(values).length > 0;
  const subject = first(values, "pattern", "query", "url");
  const path = first(values, "path", "file_path", "filePath");
  const anyText = first(values, ...Object.keys(values));
  const command = take(values, "command", "cmd");
  const edits = path ? takeEdits(values, path) : takeChanges(values);
  const paths = [...new Set(edits.map((edit) => edit.path))].join(", ") || path;
  const rest = !isReadable ? text : Object.keys(values).length ? JSON.stringify(values, null, 2) : "";
  return { command, paths, edits, rest, gist: command ?? subject ?? paths ?? anyText ?? "" };
}

/** One replacement or a list of them, in one file. @param {Values} values @param {string} path @returns {Edit[]} */
function takeEdits(values, path) {
  const afterNames = ["new", "new_string", "newString", "newText", "content"];
  /** @type {Values[]} */
  const parts = Array.isArray(values.edits) ? values.edits : [values];
  if (!parts.length || parts.some((part) => first(part, ...afterNames) === undefined)) return [];
  const edits = parts.map((part) => ({
    path,
    before: take(part, "old", "old_string", "oldString", "oldText"),
    after: take(part, ...afterNames),
  }));
  take(values, "path", "file_path", "filePath");
  if (Array.isArray(values.edits) && parts.every((part) => !Object.keys(part).length)) delete values.edits;
  return edits;
}

/** Codex's list of files. The `diff` of one that comes or goes is its content. @param {Values} values @returns {Edit[]} */
function takeChanges(values) {
  /** @type {Values[]} */
  const changes = Array.isArray(values.changes) ? values.changes : [];
  if (!changes.length || changes.some((each) => !first(each, "path") || first(each, "diff") === undefined))
    return [];
  delete values.changes;
  return changes.map(({ path, kind, diff }) => {
    if (kind?.type === "add") return { path, note: "new", after: diff };
    if (kind?.type === "delete") return { path, note: "deleted", before: diff };
    return { path, note: kind?.move_path && `moved to ${kind.move_path}`, patch: diff };
  });
}

/** @param {string} text Paths. @param {string | null | undefined} workspace */
export const relative = (text, workspace) =>
  text
    .split(", ")
    .map((path) => (workspace && path.startsWith(`${workspace}/`) ? path.slice(workspace.length + 1) : path))
    .join(", ");
