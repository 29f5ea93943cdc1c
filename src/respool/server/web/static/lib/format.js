const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} value */
export const short = (value) => COMPACT.format(value);

/** @param {number} share */
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1).replaceAll("_", " ");

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, size)) / 3));
  const value = size / 1000 ** power;
  return `${value.toFixed(power && value < 100 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {string | number | null} amount Null is unknown, which is not zero. */
export function dollars(amount) {
  if (amount === null) return "–";
  const value = Number(amount);
  if (value > 0 && value < 0.01) return "<$0.01";
  return value.toLocaleString("en", { style: "currency", currency: "USD" });
}

/** @param {number} seconds Since the epoch. */
export function age(seconds) {
  const minutes = Math.floor((Date.now() / 1000 - seconds) / 60);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)}h`;
  if (minutes < 7 * 24 * 60) return `${Math.floor(minutes / 24 / 60)}d`;
  return dayOf(new Date(seconds * 1000));
}

/** A day, with its year unless that is this one. @param {Date} date @param {string} [timeZone] */
export function dayOf(date, timeZone) {
  const year = Number(date.toLocaleDateString("en", { year: "numeric", timeZone }));
  const isThisYear = year === new Date().getFullYear();
  return date.toLocaleDateString([], {
    year: isThisYear ? undefined : "numeric",
    month: "short",
    day: "numeric",
    timeZone,
  });
}

/** A length of time that someone has set, so it is not rounded. @param {number} seconds */
export function period(seconds) {
  const counts = {
    day: Math.floor(seconds / 86_400),
    hour: Math.floor(seconds / 3600) % 24,
    minute: Math.floor(seconds / 60) % 60,
    second: seconds % 60,
  };
  const parts = Object.entries(counts).flatMap(([unit, count]) => (count ? [counted(count, unit)] : []));
  return parts.join(" ") || "0 seconds";
}

/** @param {number} seconds Since the epoch. */
export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "medium" });
}

/** @param {string} path */
export const baseName = (path) => path.split("/").findLast(Boolean) ?? path;

/** A worktree's own name says nothing, so it goes by its project's. @param {import("./types.js").Session} session */
export function folderName({ workspace, worktree }) {
  return worktree ? `${baseName(worktree.origin)} (worktree)` : workspace && baseName(workspace);
}

/** @param {{title: string | null}} session */
export const titleOf = (session) => session.title ?? "Untitled session";

/** @type {Record<string, string>} */
const AGENTS = {
  builtin: "Built-in agent",
  pi: "Pi",
  codex: "Codex",
  opencode: "OpenCode",
  claude: "Claude Code",
  gemini: "Gemini CLI",
  qwen: "Qwen Code",
  hermes: "Hermes",
  openclaw: "OpenClaw",
  respool: "Respool",
};

/** @param {string} agent */
export const agentName = (agent) => (Object.hasOwn(AGENTS, agent) ? AGENTS[agent] : agent);

/**
 * Spells out the characters that could make a command look like another: controls, and changes of direction.
 * @param {string} text
 */
export function unmasked(text) {
  return text.replace(/(?![\n\t]|\r\n)[\p{Cc}\p{Bidi_Control}\u200b\u2060]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

/** Who made a session. @param {import("./types.js").Session} session */
export function sourceOf({ imported_from, origin, agent }) {
  if (imported_from) return `Imported from ${agentName(imported_from)}`;
  return origin === "native"
    ? agentName(agent)
    : origin === "response"
      ? "Responses API"
      : "Conversations API";
}

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 1) return "<1s";
  if (whole < 60) return `${whole}s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes}m ${whole % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** The start of what a merge tells the model, up to the fork's id. @param {string} account */
export const mergeName = (account) => account.split(" (ses_")[0];
