// A schedule as the API gives it, and what the page calls it.

/**
 * @typedef {object} Schedule
 * @property {string} id
 * @property {string | null} name
 * @property {string | null} key
 * @property {string | null} cron
 * @property {string | null} at
 * @property {string} tz
 * @property {string} when
 * @property {string} input
 * @property {string | null} session_id
 * @property {FreshSession | null} session
 * @property {{steps?: number, seconds?: number, tokens?: number, cost_usd?: string} | null} limits
 * @property {string | null} check
 * @property {{bridge: string, kind: string, chat: string, thread?: string | null} | null} deliver
 * @property {string | null} webhook
 * @property {boolean} paused
 * @property {string | null} pause_reason
 * @property {number | null} next_at
 * @property {Firing | null} last_firing
 * @property {string | null} trouble
 * @property {import("../../lib/types.js").Notice[]} warnings
 */

/**
 * @typedef {object} FreshSession
 * @property {string} [agent]
 * @property {string} [agent_mode]
 * @property {string} [model]
 * @property {string} [workspace]
 * @property {string} [approval]
 * @property {import("../../lib/types.js").Sandbox} [sandbox]
 * @property {string} [instructions]
 */

/**
 * @typedef {object} Firing
 * @property {number} id
 * @property {number} due_at
 * @property {boolean} manual
 * @property {string} outcome
 * @property {string | null} code
 * @property {string | null} detail
 * @property {string | null} session_id
 */

/** @param {string} id */
export const schedulePath = (id) => `api/schedules/${encodeURIComponent(id)}`;

/** @param {string} text @param {number} most */
export const shortened = (text, most) =>
  text.length > most ? `${text.slice(0, most).replace(/\p{Cs}$/u, "")}…` : text;

/** @param {Schedule} schedule */
export const nameOf = ({ name, input }) =>
  name ?? (shortened(input.trim().split("\n")[0], 60) || "Unnamed schedule");
