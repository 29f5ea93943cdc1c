import { ApiError, get, post } from "../../lib/api.js";
import { describe, relative } from "../../lib/calls.js";
import { fill, h } from "../../lib/dom.js";
import { unmasked } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { Button } from "../common/button.js";
import { Diff, linesOf } from "../common/diff.js";
import { Markdown } from "../common/markdown.js";
import { notice } from "../common/states.js";
import { messageIn } from "../common/toast.js";
import { CallDetails } from "./call-details.js";

/** @import { Approval, ProposedFile } from "../../lib/types.js" */
/** @typedef {"session" | "project"} Scope */
/** @typedef {(body: {decision: "allow" | "deny", result?: string | null, always?: boolean, scope?: Scope, plan?: string}) => Promise<unknown>} Answer */

const VERBS = { added: "Create", modified: "Change", deleted: "Delete" };
const LONGEST_LABEL = 120;

/**
 * @param {Pick<import("../../state/live-session.js").LiveSession, "session" | "refresh">} live
 * @param {string} runId
 * @param {Approval} approval
 */
export function ApprovalCard(live, runId, approval) {
  /** @type {Answer} */
  const answer = (body) =>
    post(`api/runs/${runId}/approvals`, { call_id: approval.call_id, ...body }).finally(live.refresh);
  const isQuestion = approval.kind === "question";
  return h(
    "section",
    {
      class: approval.leaves_sandbox ? "approval leaves-sandbox" : "approval",
      "aria-label": isQuestion ? "Question" : "Approval",
    },
    h(
      "h3",
      { role: "alert" },
      icon(isQuestion ? "question" : approval.leaves_sandbox ? "alert" : "shield"),
      titleOf(approval, live.session?.workspace),
    ),
    approval.text && Markdown(approval.text),
    approval.kind === "tool" && request(runId, approval, answer, Boolean(live.session?.workspace)),
    approval.kind === "plan" &&
      decisions([Button("Allow", () => answer({ decision: "allow" }), { kind: "primary" })], answer),
    isQuestion && answers(approval, answer),
  );
}

/** @param {Approval} approval @param {string | null | undefined} workspace */
function titleOf({ kind, name, command, arguments: text, leaves_sandbox }, workspace) {
  if (leaves_sandbox) return "Run this command outside the sandbox?";
  if (kind !== "tool") return kind === "plan" ? "Go ahead with this plan?" : "The agent has a question";
  const { paths, edits } = describe(text);
  if (command) return "Run this command?";
  return paths && edits.length ? `Change ${unmasked(relative(paths, workspace))}?` : `Allow ${name}?`;
}

/**
 * A call's command or diff, and the buttons. It can be allowed only as it is shown.
 * @param {string} runId @param {Approval} approval @param {Answer} answer @param {boolean} hasProject
 */
function request(runId, approval, answer, hasProject) {
  /** @type {string | undefined} */
  let plan;
  const shown = h(
    "div",
    { class: "fold-body" },
    approval.command && CallDetails(approval.arguments, approval.command),
  );
  const allowing = [
    approval.leaves_sandbox
      ? Button("Run outside the sandbox", () => allow(false), { kind: "danger" })
      : Button("Allow", () => allow(false), { kind: "primary" }),
  ];
  if (approval.always_allows.length) allowing.push(AlwaysButton(approval.always_allows, () => allow(true)));
  if (approval.always_allows.length && hasProject) {
    const title = "The same, also in later sessions in this folder. The session's settings list it";
    allowing.push(Button("Always, in this project", () => allow(true, "project"), { title }));
  }

  async function load() {
    for (const button of allowing) button.disabled = true;
    try {
      const preview = await get(`api/runs/${runId}/approvals/${encodeURIComponent(approval.call_id)}`);
      const hasChanged = plan && plan !== preview.plan;
      const warning = "A file changed while you were asked, so nothing was written. This is the new diff.";
      fill(shown, hasChanged && notice("warning", "alert", warning), subject(approval, preview.files));
      plan = preview.plan;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const wasJustAnswered = plan && error.status === 409;
      if (!wasJustAnswered) {
        fill(shown, notice("danger", "alert", messageIn(error)), h("div", {}, Button("Try again", load)));
        return;
      }
    }
    for (const button of allowing) button.disabled = false;
  }

  /** @param {boolean} always @param {Scope} [scope] */
  async function allow(always, scope) {
    try {
      await answer({ decision: "allow", always, scope, plan });
    } catch (error) {
      if (!(error instanceof ApiError && error.code === "plan_changed")) throw error;
    }
    // The run asks again, too, if a file changes between the answer and the write.
    if (shown.isConnected) await load();
  }

  load();
  return [shown, decisions(allowing, answer)];
}

/** Where the server has no diff, what the agent sent stands in. @param {Approval} approval @param {ProposedFile[]} files */
function subject(approval, files) {
  const isWhole = files.length && files.every((file) => file.patch !== null);
  const replaces = /^write/i.test(approval.name) && files[0]?.status === "modified";
  const changes = files.flatMap(({ path, status, patch, note }) => [
    (files.length > 1 || status !== "modified") && h("small", {}, unmasked(`${VERBS[status]} ${path}`)),
    note && h("p", { class: "hint" }, unmasked(note)),
    patch && Diff(linesOf(patch)),
  ]);
  if (isWhole) return changes;
  return [
    ...changes,
    replaces && h("p", { class: "hint" }, "That replaces all that is in the file with:"),
    CallDetails(approval.arguments, approval.command),
  ];
}

/** @param {string[]} grants @param {() => unknown} action */
function AlwaysButton(grants, action) {
  const whole = unmasked(`Always allow ${grants.join(", and ")}`);
  const label = whole.length > LONGEST_LABEL ? `${whole.slice(0, LONGEST_LABEL)}…` : whole;
  return Button(label, action, { kind: "wrapping", title: `${whole}, for the rest of the session` });
}

/** @param {HTMLElement[]} allowing @param {Answer} answer */
function decisions(allowing, answer) {
  const deny = Button("Deny", () => answer({ decision: "deny", result: reason.value.trim() || null }));
  const label = "Say what to do instead";
  const reason = h("input", {
    placeholder: label,
    "aria-label": label,
    onkeydown: (event) => event.key === "Enter" && deny.click(),
  });
  return h("div", { class: "buttons" }, allowing, deny, reason);
}

/** @param {Approval} approval @param {Answer} answer */
function answers(approval, answer) {
  const send = Button(
    "Answer",
    () => own.reportValidity() && answer({ decision: "allow", result: own.value }),
    { kind: "primary" },
  );
  const own = h("input", {
    placeholder: "Your answer",
    "aria-label": "Your answer",
    required: true,
    onkeydown: (event) => event.key === "Enter" && send.click(),
  });
  const choices = approval.choices.map((result) =>
    Button(result, () => answer({ decision: "allow", result })),
  );
  return h(
    "div",
    { class: "buttons" },
    choices,
    own,
    send,
    Button("Skip", () => answer({ decision: "deny" }), { kind: "quiet" }),
  );
}
