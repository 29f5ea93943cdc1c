// The server parses Markdown into trees. Here they are fetched, and kept for a while.

import { doWithout, post } from "./api.js";

/** @typedef {string | [string, Record<string, string>, any[]]} Tree */
/** @typedef {[line: number, tree: Tree]} Block */

// The server's limits for one request. A longer text is shown as it is.
export const MAX_CHARACTERS = 200_000;
const MAX_TEXTS = 500;

const KEPT_TEXTS = 3000;

/** @type {Map<string, Block[]>} */
const kept = new Map();

/** @param {string} text @returns {Block[] | undefined} */
export function knownBlocks(text) {
  const isOnePlainLine = /^\p{L}[\p{L}\p{N} ,.;?!'’-]*$/u.test(text);
  return isOnePlainLine ? [[0, ["p", {}, [text]]]] : kept.get(text);
}

/**
 * Null if the server cannot be asked.
 * @param {string[]} texts
 * @returns {Promise<Block[][] | null>}
 */
export async function parse(texts) {
  if (texts.some((text) => text.length > MAX_CHARACTERS)) return null;
  return post("web/markdown", { texts }).catch(doWithout);
}

/**
 * Fetches the trees of texts that are about to be shown, so that they do not appear unformatted first.
 * @param {(string | undefined)[]} texts
 */
export async function prepare(texts) {
  const wanted = [...new Set(texts)].flatMap((text) => (text && !knownBlocks(text) ? [text] : []));
  for (const batch of batches(wanted)) {
    (await parse(batch))?.forEach((blocks, index) => kept.set(batch[index], blocks));
  }
  for (const text of kept.keys()) if (kept.size > KEPT_TEXTS) kept.delete(text);
}

/** @param {string[]} texts */
function* batches(texts) {
  /** @type {string[]} */
  let batch = [];
  let size = 0;
  for (const text of texts) {
    if (batch.length === MAX_TEXTS || (size && size + text.length > MAX_CHARACTERS)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(text);
    size += text.length;
  }
  if (batch.length) yield batch;
}
