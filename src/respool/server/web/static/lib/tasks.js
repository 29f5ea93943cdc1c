/**
 * Runs `work` once at a time. Calls that come meanwhile make one more run, and make `isStale` true.
 * @param {(isStale: () => boolean) => Promise<unknown>} work
 */
export function coalesced(work) {
  let isWanted = false;
  /** @type {Promise<void> | null} */
  let running = null;
  async function run() {
    while (isWanted) {
      isWanted = false;
      await work(() => isWanted);
    }
  }
  return () => {
    isWanted = true;
    return (running ??= run().finally(() => (running = null)));
  };
}

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Resolves at once if the tab is in view, and otherwise when it comes back. */
export async function inView() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
