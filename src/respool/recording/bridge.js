import { spawn } from "node:child_process";

// Runs Respool's hook program, and resolves with its answer or with {}. It never throws.
// The program keeps its own deadlines. The one here is for a program that does not even start.
function hook(event) {
  return new Promise((resolve) => {
    try {
      const child = spawn(COMMAND[0], COMMAND.slice(1), { stdio: ["pipe", "pipe", "ignore"], detached: true });
      const timer = setTimeout(resolve, event.event === "undo" ? 600_000 : 15_000, "");
      let output = "";
      const finish = () => {
        clearTimeout(timer);
        resolve(output);
      };
      child.on("error", finish).on("close", finish);
      child.stdout.on("data", (piece) => (output += piece));
      child.stdin.on("error", () => {});
      child.stdin.end(JSON.stringify({ ...event, pid: process.pid }));
    } catch {
      resolve("");
    }
  })
    .then(JSON.parse)
    .catch(() => ({}));
}

const contextIn = (answer) => answer.hookSpecificOutput?.additionalContext;
const outcomeIn = (answer) => answer.reason ?? "Nothing was undone, since Respool did not run. Try `respool doctor`.";

const UNDO = "respool-undo";
const UNDO_DESCRIPTION = "Put back the files that the last turn changed";
const IS_DRIVEN = Boolean(process.env.RESPOOL_DRIVEN);
