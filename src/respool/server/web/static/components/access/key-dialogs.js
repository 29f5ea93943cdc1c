// Creating, changing, rotating and revoking a key.

import { patch, post, remove } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { agentName } from "../../lib/format.js";
import { CopyButton } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { Choice, Field, Select } from "../common/fields.js";
import { agents } from "../session/agent-fields.js";
import { SANDBOX_MODES } from "../session/sandbox-field.js";
import {
  CountInput,
  DollarsInput,
  LinesInput,
  MomentInput,
  NameInput,
  valuesOf,
  watchEdits,
} from "./inputs.js";

/** @import { Reload } from "./cards.js" */
/** @import { Key } from "./keys-page.js" */

/** By their seconds. */
const GRACE_TIMES = {
  0: "At once",
  600: "In 10 minutes",
  3600: "In an hour",
  86400: "In a day",
  604800: "In a week",
};

/** @param {Key} key */
const pathOf = (key) => `api/keys/${encodeURIComponent(key.name)}`;

/** @param {import("../../lib/types.js").Setup} setup @param {Key | null} key Null for a new one. @param {Reload} reload */
export async function openKeyForm(setup, key, reload) {
  const name = NameInput();
  const models = LinesInput(key?.models, key?.models?.length === 0 ? "None. Type * for all" : "All");
  const sandbox = Select(SANDBOX_MODES);
  sandbox.value = key?.sandbox ?? "off";
  const inputs = {
    max_usd: DollarsInput(key?.max_usd),
    max_runs: CountInput(key?.max_runs, 1e6),
    requests_per_minute: CountInput(key?.requests_per_minute, 1e9),
    tokens_per_minute: CountInput(key?.tokens_per_minute, 1e12),
    expires_at: MomentInput(key?.expires_at),
    models: { control: models.control, read: () => (models.read().length ? models.read() : null) },
    workspaces: LinesInput(key?.workspaces, "None: chat only"),
    tools: LinesInput(key?.tools, "None"),
    sandbox: { control: sandbox, read: () => sandbox.value },
    agents: await AgentsInput(key?.agents ?? []),
  };
  const edits = watchEdits(inputs);

  async function action() {
    if (key) return reload((await patch(pathOf(key), edits())).name);
    const made = await post("api/keys", valuesOf({ name, ...inputs }));
    dialog.close();
    showSecret(made, reload);
  }

  const fields = [
    !key && Field("Name", name.control, "It cannot be changed, or used again."),
    h(
      "div",
      { class: "field-pair" },
      Field("Dollars in all", inputs.max_usd.control),
      Field("Runs at once", inputs.max_runs.control),
      Field("Requests a minute", inputs.requests_per_minute.control),
      Field("Tokens a minute", inputs.tokens_per_minute.control),
    ),
    Field("Expires", inputs.expires_at.control, "If empty, never."),
    Field("Models", models.control, "One name or pattern a line, such as openai/*."),
    Field("Workspaces", inputs.workspaces.control, `One folder a line, under ${setup.roots.join(" or ")}.`),
    Field("Tools", inputs.tools.control, "One name or pattern a line, such as read, github__* or *."),
    Field("Least sandbox", sandbox, "Its sessions get at least this, and no command can leave it."),
    inputs.agents.control,
  ];
  const dialog = openDialog(key ? `Change ${key.name}` : "New key", fields, {
    confirm: key ? "Save" : "Create",
    action,
  });
}

/** @param {string[]} granted */
async function AgentsInput(granted) {
  const names = new Set([...(await agents()).map((each) => each.name), ...granted]);
  names.delete("builtin");
  const choices = [...names].map((name) => ({ name, ...Choice(agentName(name)) }));
  for (const { name, input } of choices) input.checked = granted.includes(name);
  const control = h(
    "fieldset",
    { class: "granted-agents" },
    h("legend", {}, "External agents, each with all of its tools"),
    choices.map((choice) => choice.element),
  );
  return { control, read: () => choices.filter(({ input }) => input.checked).map(({ name }) => name) };
}

/** @param {Key} key @param {Reload} reload */
export function openRotation(key, reload) {
  const grace = Select(GRACE_TIMES);
  async function action() {
    const rotated = await post(`${pathOf(key)}/rotate`, { grace_seconds: Number(grace.value) });
    dialog.close();
    showSecret(rotated, reload);
  }
  const content = [
    h(
      "p",
      {},
      "It gets a new secret, and keeps its sessions, its spend and its grants. Its browsers are signed out.",
    ),
    Field("The old secret stops working", grace),
  ];
  const dialog = openDialog(`Rotate ${key.name}?`, content, { confirm: "Rotate", action });
}

/** @param {Key} key @param {Reload} reload */
export function confirmRevoke(key, reload) {
  const text =
    "It is refused from now on, and its browsers are signed out. This cannot be undone. Its sessions and its usage stay.";
  const action = () => remove(pathOf(key)).then(() => reload(key.name));
  openDialog(`Revoke ${key.name}?`, h("p", {}, text), { confirm: "Revoke", isDangerous: true, action });
}

/** @param {{name: string, secret: string}} key @param {Reload} reload */
function showSecret({ name, secret }, reload) {
  /** @type {HTMLInputElement} */
  const field = h("input", {
    value: secret,
    readonly: true,
    "aria-label": "Secret",
    onfocus: () => field.select(),
  });
  const content = [
    h("p", {}, "Copy it now: it cannot be shown again. It works as an API key, and signs in to this page."),
    h(
      "div",
      { class: "row secret" },
      field,
      CopyButton("Copy the secret", () => secret),
    ),
  ];
  openDialog(`The secret of ${name}`, content, { cancel: "Done" });
  field.closest("dialog")?.addEventListener("close", () => reload(name));
}
