// What can be told from a tool call's arguments. Each agent has its own names for the same things.

/** @param {string} text @returns {Record<string, unknown>} */
export function argumentsOf(text) {
  try {
    const value = JSON.parse(text);
    return value && typeof value === "object" ? value : {};
  } catch {
    return {}; // a model may write anything
  }
}

/** @param {Record<string, unknown>} values @param {string[]} names */
function first(values, ...names) {
  return names.map((name) => values[name]).find((value) => typeof value === "string");
}

/** @param {string} text The arguments, as JSON. */
export function describe(text) {
  const values = argumentsOf(text);
  const command = first(values, "command", "cmd");
  const path = first(values, "path", "file_path", "filePath");
  return {
    command,
    path,
    before: first(values, "old", "old_string", "oldString", "oldText"),
    after: path && first(values, "new", "new_string", "newString", "newText", "content"),
    patch: first(values, "diff", "patch"),
    gist:
      command ??
      first(values, "pattern", "query", "url") ??
      path ??
      first(values, ...Object.keys(values)) ??
      "",
    pretty: Object.keys(values).length ? JSON.stringify(values, null, 2) : text,
  };
}
