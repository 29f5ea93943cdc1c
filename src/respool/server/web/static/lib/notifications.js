// The browser's notifications. It offers them only over HTTPS and on localhost.

import { pause } from "./tasks.js";

const KEY = "respool.notifications";
// Longer than any tab takes to hear the same news.
const CLAIM_MS = 120_000;

const areOffered = () => isSecureContext && "Notification" in window;

export const areNotificationsOn = () =>
  areOffered() && Notification.permission === "granted" && localStorage.getItem(KEY) === "on";

/** Call it from a click, since it may ask for the browser's permission. */
export async function toggleNotifications() {
  if (areNotificationsOn()) return localStorage.removeItem(KEY);
  if (!areOffered())
    throw new Error("This browser offers no notifications here. They need HTTPS or localhost.");
  if ((await Notification.requestPermission()) !== "granted")
    throw new Error("The browser did not allow notifications. Allow them in its settings for this site.");
  localStorage.setItem(KEY, "on");
}

/**
 * Shows a notification, unless another tab has done so for the same event.
 * @param {string} event
 * @param {{title: string, body: string, tag: string}} content It replaces an earlier one with its tag.
 * @param {() => void} clicked
 * @param {AbortSignal} outdated Closes it.
 */
export function notifyOnce(event, { title, ...options }, clicked, outdated) {
  if (!areNotificationsOn()) return;
  navigator.locks.request(`${KEY} ${event}`, { ifAvailable: true }, async (claim) => {
    if (!claim || outdated.aborted) return;
    const notification = new Notification(title, options);
    notification.onclick = () => {
      focus();
      clicked();
    };
    outdated.addEventListener("abort", () => notification.close());
    await pause(CLAIM_MS);
  });
}
