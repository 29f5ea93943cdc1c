// Where a schedule's message goes: to a fresh session each time, or to one that exists.

import { doWithout, get, sessionPath } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { titleOf } from "../../lib/format.js";
import { Field, Select, Suggesting } from "../common/fields.js";
import { APPROVAL_MODES, AgentFields } from "../session/agent-fields.js";
import { SandboxField } from "../session/sandbox-field.js";
import { Either, Pair, withoutNulls } from "./form-parts.js";

/** @import { Session, Setup } from "../../lib/types.js" */
/** @import { Part } from "./form-parts.js" */
/** @import { FreshSession, Schedule } from "./schedule.js" */

const OFFERED_SESSIONS = 200;

/** @param {Setup} setup @param {Schedule | null} schedule */
export async function TargetFields(setup, schedule) {
  const id = schedule?.session_id ?? null;
  /** @type {Session[]} */
  const sessions = (await get("api/sessions", { limit: OFFERED_SESSIONS })).data;
  if (id && !sessions.some((each) => each.id === id)) {
    const own = await get(sessionPath(id)).catch(doWithout);
    if (own) sessions.unshift(own);
  }
  return Either("Session", id ? "An existing session" : "A fresh session", {
    "A fresh session": FreshFields(setup, schedule?.session ?? { workspace: setup.roots[0] }, sessions),
    "An existing session": ExistingField(id, sessions),
  });
}

/** @param {string | null} id @param {Session[]} sessions @returns {Part} */
function ExistingField(id, sessions) {
  const select = Select({ "": "Choose one" }, { required: true });
  /** @param {Session} session */
  const option = (session) =>
    h(
      "option",
      { value: session.id, selected: session.id === id },
      [titleOf(session), session.key].filter(Boolean).join(" · "),
    );
  select.append(...sessions.map(option));
  return { element: Field("Send it to", select), read: () => ({ session_id: select.value }) };
}

/** Settings that have no field here stay as they are. @param {Setup} setup @param {FreshSession} given @param {Session[]} sessions @returns {Part} */
function FreshFields(setup, given, sessions) {
  const firstAgent = given.agent ?? "builtin";
  const agent = AgentFields(setup, firstAgent, given.model ?? null);
  const workspace = Suggesting({ value: given.workspace, placeholder: "None: chat only", maxlength: 4096 });
  workspace.suggest([...setup.roots, ...sessions.flatMap((each) => each.workspace ?? [])]);
  const approval = Select(APPROVAL_MODES);
  approval.value = given.approval ?? "ask";
  const sandbox = SandboxField(setup.least_sandbox, given.sandbox ?? setup.sandbox);
  const instructions = h("textarea", { rows: 2 }, given.instructions);
  const withFiles = [
    Field("Workspace", workspace.input),
    workspace.list,
    Pair(
      Field("Approvals", approval, "A run that asks waits for you, and later times are skipped."),
      sandbox.element,
    ),
  ];

  function read() {
    const chosen = agent.values();
    const session = withoutNulls({
      ...given,
      ...chosen,
      ...(chosen.agent !== firstAgent && { agent_mode: null }),
      workspace: workspace.input.value.trim() || null,
      approval: approval.value,
      sandbox: sandbox.value(),
      instructions: instructions.value.trim() ? instructions.value : null,
    });
    return { session };
  }

  const element = h(
    "div",
    { class: "field-group" },
    Pair(agent.fields),
    !setup.key?.is_chat_only && withFiles,
    Field("Instructions", instructions),
  );
  return { element, read };
}
