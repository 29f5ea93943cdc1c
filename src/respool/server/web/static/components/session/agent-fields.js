import { doWithout, get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { agentName } from "../../lib/format.js";
import { Field, Select, Suggesting } from "../common/fields.js";

/** @import { Agent, Setup } from "../../lib/types.js" */

export const APPROVAL_MODES = { ask: "Ask first", auto: "Never ask" };

/** @type {Promise<Agent[]> | undefined} */
let known;

/** The server asks each program for its version, so this is fetched once. */
export async function agents() {
  known ??= get("api/agents").then((answer) => answer.data);
  return known.catch((error) => ((known = undefined), doWithout(error) ?? []));
}

/** Those that whoever is signed in may use. @param {Setup} setup */
export async function grantedAgents({ key }) {
  return (await agents()).filter(({ name }) => !key || name === "builtin" || key.agents.includes(name));
}

/** @param {Setup} setup @param {string} agent @param {string | null} model */
export function ModelField(setup, agent, model) {
  const { input, list, suggest } = Suggesting({ value: model, maxlength: 1000 });
  /** @type {string[]} */
  let names = [];
  const offer = () => suggest(agent === "builtin" ? names : []);

  /** @param {string} chosen */
  function setAgent(chosen) {
    agent = chosen;
    const needsOne = agent === "builtin" && setup.key?.must_name_model;
    if (needsOne) input.value ||= setup.key?.model ?? "";
    input.placeholder = needsOne
      ? "One that your key allows"
      : (agent === "builtin" && setup.model) || "Agent’s default";
    offer();
  }

  // Listing models asks the providers, so it waits until somebody wants one.
  async function load() {
    names =
      (await get("v1/models").catch(doWithout))?.data.map((/** @type {{id: string}} */ each) => each.id) ??
      [];
    offer();
  }

  input.addEventListener("focus", load, { once: true });
  setAgent(agent);
  const element = Field("Model", input);
  element.append(list);
  return { element, input, setAgent, value: () => input.value.trim() || null };
}

/** @param {Setup} setup @param {string} chosen @param {string | null} modelName */
export function AgentFields(setup, chosen, modelName) {
  const model = ModelField(setup, chosen, modelName);
  const agent = Select({ [chosen]: agentName(chosen) }, { onchange });

  function onchange() {
    model.input.value = "";
    model.setAgent(agent.value);
  }

  /** @param {Agent} each */
  function option(each) {
    const lack = each.ready ? "" : each.installed ? " (not ready)" : " (not installed)";
    const props = {
      value: each.name,
      disabled: !each.ready,
      selected: each.name === chosen,
      title: each.advice,
    };
    return h("option", props, (each.name === "builtin" ? agentName(each.name) : each.title) + lack);
  }

  grantedAgents(setup).then((all) => all.length && fill(agent, all.map(option)));
  return {
    select: agent,
    fields: [Field("Agent", agent), model.element],
    values: () => ({ agent: agent.value || chosen, model: model.value() }),
  };
}
