import { Field, Select } from "../common/fields.js";

/** @import { Sandbox } from "../../lib/types.js" */

/** From the loosest to the strictest. @type {Record<Sandbox, string>} */
export const SANDBOX_MODES = { off: "Off", workspace: "Workspace", offline: "Workspace, offline" };

/** @type {Record<string, string>} */
export const SANDBOX_HINTS = {
  off: "Commands can do all that the server’s user can.",
  workspace: "Commands can write only to the workspace.",
  offline: "Commands can write only to the workspace, and have no network.",
};

/** A choice of sandbox, which says what the chosen one means. @param {Sandbox} least @param {Sandbox} chosen */
export function SandboxField(least, chosen) {
  const select = Select(SANDBOX_MODES, { onchange: explain });
  select.value = chosen;
  for (const option of select.options) {
    if (option.value === least) break;
    option.disabled = true;
  }
  const element = Field("Sandbox", select, SANDBOX_HINTS[chosen]);

  function explain() {
    element.lastElementChild?.replaceChildren(SANDBOX_HINTS[select.value]);
  }
  return { element, value: () => select.value };
}
