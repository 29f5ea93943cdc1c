import { get, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { inWords } from "../../lib/errors.js";
import { counted } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { Button, CopyButton, IconButton } from "../common/button.js";
import { TurnChanges } from "../common/file-changes.js";
import { Fold } from "../common/fold.js";
import { notice } from "../common/states.js";
import { openFork } from "../session/fork-dialog.js";
import { EraseButton } from "./erase-dialog.js";
import { PinButton } from "./pin-button.js";

/** @import { Child } from "../../lib/dom.js" */
/** @import { IconName } from "../../lib/icons.js" */
/** @import { Landmark, Outcome } from "../../lib/types.js" */

/** @type {Record<string, [title: string, tone: "plain" | "warning" | "danger", icon: IconName]>} */
const ENDINGS = {
  stopped: ["Stopped", "plain", "stop"],
  interrupted: ["Interrupted", "warning", "pause"],
  failed: ["Failed", "danger", "alert"],
};

/**
 * How a turn ended, what it changed, and what can be done with it.
 * @param {import("../session/session-page.js").Stage} stage
 * @param {import("../../state/turns.js").Turn} turn
 * @param {Landmark} landmark
 * @param {boolean} canResume
 */
export function turnEnd(stage, turn, { outcome, changed_files }, canResume) {
  if (outcome && outcome.status !== "completed" && !ENDINGS[outcome.status]) return null;
  const answer = turn.entries.findLast((entry) => entry.kind === "assistant" && entry.text);
  const after = outcome?.checkpoint_id;
  const resume = () => post(`api/runs/${turn.runId}/resume`, { attended: true });
  const goesOn = outcome?.warnings?.some((warning) => warning.code === "agent_goes_on");
  return [
    outcome &&
      ending(
        outcome,
        canResume &&
          !goesOn &&
          Button(outcome.status === "failed" ? "Try again" : "Continue", resume, { kind: "small" }),
      ),
    ...(outcome?.warnings ?? []).map((warning) => notice("warning", "alert", inWords(warning))),
    changed_files && changes(turn.runId ?? "", changed_files, stage.live.session?.workspace ?? null),
    h(
      "div",
      { class: "actions" },
      answer && CopyButton("Copy answer", () => answer.text ?? ""),
      answer && PinButton(stage.live, answer, "answer"),
      answer && EraseButton(answer, "answer"),
      after && IconButton("branch", "Fork from here", () => openFork(stage, after)),
    ),
  ];
}

/** Why a run did not complete. @param {Outcome} outcome @param {Child} [action] */
export function ending({ status, reason, error }, action) {
  if (!ENDINGS[status]) return null;
  const [title, tone, name] = ENDINGS[status];
  const why =
    (error && inWords(error)) ??
    (reason === "superseded" ? "A new message took its place." : "Someone asked for this run to end.");
  const element = notice(tone, name, [h("strong", {}, `${title}. `), why], action);
  element.classList.add("ending", status);
  return element;
}

/** @param {string} runId @param {number} count @param {string | null} workspace */
function changes(runId, count, workspace) {
  return Fold(
    "line changes",
    [icon("files"), h("span", { class: "name" }, `${counted(count, "file")} changed`)],
    async () => TurnChanges(await get(`api/runs/${runId}/diff`), workspace),
  );
}
