/** @import { SessionEvent } from "../lib/types.js" */

/** @typedef {{command: string, text: string}} Tail The last lines that a command has printed. */
/** @typedef {{reason: string, attempt: number, maxAttempts: number | null, dueAt: number | null}} Retry */

/** What a run is doing between its entries. Each new connection is told all of it again. */
export class Progress {
  /** @type {Map<string, Tail>} By the id of the call. */ tails = new Map();
  /** @type {Retry | null} `dueAt` is on the clock of `performance.now`. */ retry = null;

  /** Returns whether the event was about progress. @param {SessionEvent} event */
  apply(event) {
    switch (event.type) {
      case "output.updated":
        this.tails.set(event.call_id, { command: event.command, text: event.text });
        return true;
      case "output.ended":
        this.tails.delete(event.call_id);
        return true;
      case "retry.scheduled": {
        const dueAt = event.seconds === null ? null : performance.now() + 1000 * event.seconds;
        this.retry = { reason: event.reason, attempt: event.attempt, maxAttempts: event.max_attempts, dueAt };
        return true;
      }
      case "retry.ended":
        this.retry = null;
        return true;
      default:
        return false;
    }
  }
}
