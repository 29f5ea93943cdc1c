import { h } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { Button } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { Choice, Field, Select } from "../common/fields.js";
import { change } from "./actions.js";
import { APPROVAL_MODES, ModelField } from "./agent-fields.js";
import { ProjectGrants } from "./project-grants.js";
import { ResetFields } from "./reset-fields.js";
import { SandboxField } from "./sandbox-field.js";

/** @import { Session, Setup } from "../../lib/types.js" */

/** Shows the model, and opens the settings. @param {import("./session-page.js").Stage} stage */
export function SettingsButton({ live, setup }) {
  const open = () => live.session && openSettings(setup, live.session);
  const element = Button("Model", open, {
    icon: "settings",
    kind: "quiet small",
    title: "Model, approvals, sandbox and instructions",
  });

  element.lastElementChild?.classList.add("path-end"); // the end of a model's name says the most

  function update() {
    const model = live.session?.model ?? live.context?.model ?? "Default";
    const text = live.session?.approval === "auto" ? `${model} · never asks` : model;
    if (element.lastChild && element.lastChild.textContent !== text) element.lastChild.textContent = text;
    element.ariaLabel = `Settings: ${text}`;
  }
  return { element, update };
}

/** @param {Setup} setup @param {Session} session */
function openSettings(setup, session) {
  const model = ModelField(setup, session.agent, session.model);
  const approval = Select(APPROVAL_MODES);
  approval.value = session.approval;
  const sandbox = SandboxField(setup.least_sandbox, session.sandbox);
  const instructions = h("textarea", { rows: 4 }, session.instructions);
  const reset = ResetFields(session.reset);
  const granted = session.granted.length;
  const forget = Choice(`Take back what “Always allow” granted (${counted(granted, "rule")})`);

  const action = () =>
    change(session, {
      model: model.value(),
      approval: approval.value,
      instructions: instructions.value.trim() ? instructions.value : null,
      ...(sandbox.value() !== session.sandbox && { sandbox: sandbox.value() }),
      ...reset.edits(),
      ...(forget.input.checked && { granted: [] }),
    });
  const fields = [
    model.element,
    Field("Approvals", approval),
    session.workspace && sandbox.element,
    granted && forget.element,
    ProjectGrants(session.id),
    Field("Instructions", instructions, "Changes count from the next run."),
    session.key && reset.element,
  ];
  openDialog("Session settings", fields, { confirm: "Save", action });
}
