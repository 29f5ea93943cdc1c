// The page's addresses.

/** @param {string} id @param {string} [entryId] */
export const sessionLink = (id, entryId) => `#/sessions/${id}${entryId ? `/${entryId}` : ""}`;

/** @param {string} link */
export function go(link) {
  location.hash = link;
}

export function currentPlace() {
  const [, page = "", sessionId = "", entryId = ""] = location.hash.split("/");
  return { page, sessionId, entryId };
}

/** Tells the list of sessions to look again. */
export function sessionsChanged() {
  dispatchEvent(new Event("sessionschange"));
}
