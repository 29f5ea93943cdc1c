// The page's addresses.

/** @param {string} id @param {string} [entryId] */
export const sessionLink = (id, entryId) => `#/sessions/${id}${entryId ? `/${entryId}` : ""}`;

/** Where a session's forks in worktrees are compared. @param {string} id */
export const comparisonLink = (id) => `#/compare/${id}`;

/** @param {string} link */
export function go(link) {
  location.hash = link;
}

export function currentPlace() {
  const [, page = "", sessionId = "", entryId = ""] = location.hash.split("/");
  return { page, sessionId, entryId };
}

/** Tells the open session that one of its relatives may be gone. */
export function sessionDeleted() {
  dispatchEvent(new Event("sessionsdelete"));
  sessionsChanged();
}

/** Tells the list of sessions to look again. */
export function sessionsChanged() {
  dispatchEvent(new Event("sessionschange"));
}
