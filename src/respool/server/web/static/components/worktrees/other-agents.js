// Giving one task to several agents, each in a worktree of its own.

import { post, sessionPath } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { agentName } from "../../lib/format.js";
import { Choice } from "../common/fields.js";
import { grantedAgents } from "../session/agent-fields.js";

/** @import { Message, Setup } from "../../lib/types.js" */

const TITLE_LENGTH = 80;

/** The agents that get the task beside the first. @param {Setup} setup @param {HTMLSelectElement} first */
export function OtherAgents(setup, first) {
  const element = h("fieldset", { class: "other-agents", hidden: true });
  const hint = h(
    "small",
    { hidden: true },
    "Each works in a worktree of its own. You compare the results, and merge the one you like.",
  );
  /** @type {({name: string} & ReturnType<typeof Choice>)[]} */
  let choices = [];

  const chosen = () =>
    choices.filter(({ name, input }) => input.checked && name !== first.value).map(({ name }) => name);

  function draw() {
    for (const choice of choices) choice.element.hidden = choice.name === first.value;
    hint.hidden = !chosen().length;
  }

  first.addEventListener("change", draw);
  grantedAgents(setup).then((all) => {
    choices = all
      .filter((each) => each.ready)
      .map(({ name }) => ({ name, ...Choice(agentName(name), draw) }));
    const boxes = choices.map((choice) => choice.element);
    fill(element, h("legend", {}, "Also give the task to"), boxes, hint).hidden = choices.length < 2;
    draw();
  });
  return { element, chosen };
}

/** A title for the parent, which never gets the message that would name it. @param {Message} message */
export function titleFor({ text }) {
  const characters = [...text.trim().replace(/\s+/g, " ")];
  const cut = characters.length > TITLE_LENGTH ? [...characters.slice(0, TITLE_LENGTH - 1), "…"] : characters;
  return cut.join("") || null;
}

/**
 * Forks a session once for each agent, and starts the task in each. Another try repeats nothing that was done.
 * @param {string} parentId
 * @param {string[]} names
 * @param {string | null} title
 * @param {object} run
 * @param {string} key The same for as long as the run is.
 */
export async function startEach(parentId, names, title, run, key) {
  const forks = [];
  // No agent starts unless all have their worktrees.
  for (const agent of names) {
    const body = {
      worktree: true,
      agent,
      title: [agentName(agent), title].filter(Boolean).join(": "),
    };
    forks.push(await post(`${sessionPath(parentId)}/fork`, body, `${parentId}-${agent}`));
  }
  await Promise.all(forks.map(({ id }) => post(`${sessionPath(id)}/runs`, run, `${id}-${key}`)));
}
