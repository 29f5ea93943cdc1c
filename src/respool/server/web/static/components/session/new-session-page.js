import { doWithout, get, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { commandIn, inputOf, sendMessage } from "../../lib/messages.js";
import { comparisonLink, go, sessionLink, sessionsChanged } from "../../lib/places.js";
import { Field, Select, Suggesting } from "../common/fields.js";
import { showingItsEnd } from "../common/path-field.js";
import { Logo } from "../shell/logo.js";
import { TopBar } from "../shell/top-bar.js";
import { OtherAgents, startEach, titleFor } from "../worktrees/other-agents.js";
import { APPROVAL_MODES, AgentFields } from "./agent-fields.js";
import { Composer } from "./composer.js";
import { SandboxField } from "./sandbox-field.js";

/** @import { Message, Session, Setup } from "../../lib/types.js" */
/** @import { Sending } from "./composer.js" */

/** @param {Setup} setup */
export function NewSessionPage(setup) {
  const agent = AgentFields(setup, "builtin", null);
  const others = OtherAgents(setup, agent.select);
  const workspace = Suggesting({ value: setup.roots[0], placeholder: "None: chat only", maxlength: 4096 });
  const approval = Select(APPROVAL_MODES);
  const sandbox = SandboxField(setup.least_sandbox, setup.sandbox);
  get("api/sessions", { limit: 100 })
    .catch(doWithout)
    .then((page) =>
      workspace.suggest([
        ...setup.roots,
        ...(page?.data ?? []).flatMap((/** @type {Session} */ each) => each.workspace ?? []),
      ]),
    );

  /** @type {string | undefined} The key of the first try, so that an edit after a refusal makes no second session. */
  let firstKey;

  /** @param {Message} message @param {Sending} sending @param {string} key */
  async function send(message, { planning }, key) {
    const body = {
      ...agent.values(),
      workspace: workspace.input.value.trim() || null,
      approval: approval.value,
      sandbox: sandbox.value(),
    };
    const names = [body.agent, ...others.chosen()];
    if (names.length > 1 && !body.workspace)
      throw new Error("Several agents need a workspace, since each gets a copy of it.");
    if (names.length > 1 && commandIn(message) !== null)
      throw new Error("A !command is no task for several agents. Choose one, or put a word before the !.");
    const run = { input: inputOf(message), planning, attended: true };
    const link =
      names.length > 1
        ? await startSeveral(body, names, titleFor(message), run, key)
        : await startOne(body, message, { planning }, key);
    sessionsChanged();
    go(link);
  }

  /** @param {{workspace: string | null}} body @param {Message} message @param {object} fields @param {string} key */
  async function startOne(body, message, fields, key) {
    const id = await sessionWith(body, key);
    await sendMessage({ id, workspace: body.workspace }, message, fields, `${id}-${key}`);
    return sessionLink(id);
  }

  /** @param {object} body @param {string[]} names @param {string | null} title @param {object} run @param {string} key */
  async function startSeveral(body, names, title, run, key) {
    const id = await sessionWith({ ...body, title }, key);
    await startEach(id, names, title, run, key);
    return comparisonLink(id);
  }

  /** Another try with the same settings gets the same session. @param {object} body @param {string} key */
  async function sessionWith(body, key) {
    firstKey ??= key;
    return (await post("api/sessions", body, `${firstKey}-${checksum(JSON.stringify(body))}`)).id;
  }

  const composer = Composer("new", { send, hasShell: () => Boolean(workspace.input.value.trim()) });
  composer.focus();
  const content = h(
    "div",
    { class: "start" },
    Logo(),
    h("h2", {}, "What shall we work on?"),
    h(
      "p",
      { class: "hint" },
      "Every turn is a checkpoint. You can take the conversation and the files back to any of them.",
    ),
    composer.element,
    h(
      "div",
      { class: "start-fields" },
      agent.fields,
      Field("Approvals", approval),
      !setup.key?.is_chat_only && sandbox.element,
      !setup.key?.is_chat_only && Field("Workspace", showingItsEnd(workspace.input)),
      workspace.list,
    ),
    !setup.key?.is_chat_only && others.element,
  );
  return [TopBar("New session"), h("div", { class: "scroll centred" }, content)];
}

/** @param {string} text */
function checksum(text) {
  return [...text].reduce((sum, character) => (31 * sum + character.charCodeAt(0)) >>> 0, 0);
}
