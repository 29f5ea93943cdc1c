// Paths are relative, so the page also works behind a proxy that serves it under a prefix.

import { inWords, statusInWords } from "./errors.js";

/** A request that failed. Its `message` is in the page's own words. */
export class ApiError extends Error {
  /**
   * @param {number} status 0 if the server was not reached.
   * @param {{message: string, code?: string | null, param?: string | null, paths?: string[]}} details
   */
  constructor(status, details) {
    super(inWords(details));
    this.status = status;
    this.code = details.code;
    this.paths = details.paths ?? [];
  }

  /** Whether the same request may well work later. */
  get isPassing() {
    return this.status === 0 || this.status > 501;
  }
}

/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Query */

let signedOut = () => {};

/** @param {() => void} react */
export function whenSignedOut(react) {
  signedOut = react;
}

/** @param {string} path @param {Query} query */
export function url(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((each) => [name, `${each}`]),
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/** @param {string} path @param {RequestInit} options */
export async function request(path, options = {}) {
  const response = await fetch(path, options).catch(unreachable);
  if (response.ok) return response;
  if (response.status === 401) signedOut();
  const body = await response.json().catch(() => null); // a proxy's error may be anything
  const isOurs = typeof body?.error?.message === "string";
  throw new ApiError(response.status, isOurs ? body.error : { message: statusInWords(response.status) });
}

/** @returns {never} */
export function unreachable() {
  throw new ApiError(0, { message: "The server cannot be reached. Check that it is running." });
}

/** @param {string} path @param {RequestInit} [options] @returns {Promise<any>} */
async function json(path, options) {
  return (await request(path, options)).json().catch(unreachable);
}

/** @param {string} method @param {string} path @param {object} body @param {string} [key] */
function send(method, path, body, key) {
  const headers = { "Content-Type": "application/json", ...(key && { "Idempotency-Key": key }) };
  return json(path, { method, headers, body: JSON.stringify(body) });
}

/** @param {string} path @param {Query} [query] */
export const get = (path, query) => json(url(path, query));

/** The items of all the pages of a list. @param {string} path */
export async function getAll(path) {
  let page = await get(path);
  const items = page.data;
  while (page.has_more) {
    page = await get(path, { after: items.at(-1).id });
    items.push(...page.data);
  }
  return items;
}

/** @param {string} path @param {object} body @param {string} [key] With the same key, a repeat has no effect. */
export const post = (path, body = {}, key) => send("POST", path, body, key);

/** @param {string} path @param {object} body */
export const patch = (path, body) => send("PATCH", path, body);

/** @param {string} path */
export const remove = (path) => json(path, { method: "DELETE" });

/** `randomUUID` is missing where the page is served without TLS. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** @param {string} id */
export const sessionPath = (id) => `api/sessions/${encodeURIComponent(id)}`;

/** @param {string} id */
export const familyPath = (id) => `web/sessions/${encodeURIComponent(id)}/family`;

/**
 * For `catch`, where the page can do without the answer. A fault of the page's own is still thrown.
 * @param {unknown} error
 */
export function doWithout(error) {
  if (!(error instanceof ApiError)) throw error;
  return null;
}
