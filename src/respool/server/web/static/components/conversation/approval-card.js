import { doWithout, get, post } from "../../lib/api.js";
import { describe, relative } from "../../lib/calls.js";
import { fill, h } from "../../lib/dom.js";
import { unmasked } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { Button } from "../common/button.js";
import { Diff, linesOf } from "../common/diff.js";
import { Markdown } from "../common/markdown.js";
import { CallDetails } from "./call-details.js";

/** @import { Approval } from "../../lib/types.js" */
/** @typedef {(body: {decision: "allow" | "deny", result?: string | null, always?: boolean}) => Promise<unknown>} Answer */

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
    { class: "approval", "aria-label": isQuestion ? "Question" : "Approval" },
    h(
      "h3",
      { role: "alert" },
      icon(isQuestion ? "question" : "shield"),
      titleOf(approval, live.session?.workspace),
    ),
    approval.text && Markdown(approval.text),
    approval.kind === "tool" && subject(runId, approval),
    isQuestion ? answers(approval, answer) : decisions(approval, answer),
  );
}

/** @param {Approval} approval @param {string | null | undefined} workspace */
function titleOf({ kind, name, command, arguments: text }, workspace) {
  if (kind !== "tool") return kind === "plan" ? "Go ahead with this plan?" : "The agent has a question";
  const { paths, edits } = describe(text);
  if (command) return "Run this command?";
  return paths && edits.length ? `Change ${unmasked(relative(paths, workspace))}?` : `Allow ${name}?`;
}

/** The command or the change. Where the server can, it shows that against the file as it is now. @param {string} runId @param {Approval} approval */
function subject(runId, approval) {
  if (approval.command) return CallDetails(approval.arguments, approval.command);
  const element = h("div", {}, CallDetails(approval.arguments));
  get(`web/runs/${runId}/proposal`, { call_id: approval.call_id })
    .catch(doWithout)
    .then((proposal) => {
      if (proposal?.patch) fill(element, Diff(linesOf(proposal.patch)));
      if (proposal?.withheld) element.append(h("p", { class: "hint" }, withheld(approval)));
    });
  return element;
}

/** @param {Approval} approval */
function withheld({ name }) {
  const why = "This file may hold secrets, so only what the agent sent is shown.";
  return name === "write" ? `${why} That replaces all that is in the file.` : why;
}

/** @param {Approval} approval @param {Answer} answer */
function decisions(approval, answer) {
  const deny = Button("Deny", () => answer({ decision: "deny", result: reason.value.trim() || null }));
  const label = "Say what to do instead";
  const reason = h("input", {
    placeholder: label,
    "aria-label": label,
    onkeydown: (event) => event.key === "Enter" && deny.click(),
  });
  const always = () => answer({ decision: "allow", always: true });
  return h(
    "div",
    { class: "buttons" },
    Button("Allow", () => answer({ decision: "allow" }), { kind: "primary" }),
    approval.kind === "tool" &&
      Button("Always allow", always, { title: "Allow calls like this one for the rest of the session" }),
    deny,
    reason,
  );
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
