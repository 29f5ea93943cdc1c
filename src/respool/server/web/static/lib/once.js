import { newKey, post } from "./api.js";

/** A `post` that may be tried again after a lost answer: the same request keeps its key, so it is carried out once. */
export function postOnce() {
  /** @type {Map<string, string>} */
  const keys = new Map();
  /** @param {string} path @param {object} body */
  return (path, body) => {
    const request = JSON.stringify([path, body]);
    if (!keys.has(request)) keys.set(request, newKey());
    return post(path, body, keys.get(request));
  };
}
