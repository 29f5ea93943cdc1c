import { post, remove } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { capitalised, moment } from "../../lib/format.js";
import { Button } from "../common/button.js";
import { openDialog } from "../common/dialog.js";
import { empty } from "../common/states.js";
import { CardsPage, Facts, NamedCard } from "./cards.js";

/** @import { Reload } from "./cards.js" */

/**
 * @typedef {object} Pairing
 * @property {string} bridge
 * @property {string} sender
 * @property {string} name
 * @property {string | null} code
 * @property {number | null} expires_at
 * @property {number | null} paired_at
 */

const WHAT_IT_ALLOWS = "They can then talk to the agent, approve its commands and spend its budget.";

export function PairingsPage() {
  return CardsPage("Pairings", "api/pairings", { label: "Enter a code", open: askForCode }, draw);
}

/** Those who wait come first. @param {Pairing[]} pairings @param {Reload} reload */
function draw(pairings, reload) {
  const sorted = [...pairings.filter((each) => each.code), ...pairings.filter((each) => !each.code)];
  if (sorted.length) return sorted.map((pairing) => card(pairing, reload));
  return empty(
    "shield",
    "Nobody is paired or waiting",
    "A stranger who writes to your bot in Telegram, Slack or Discord gets a code, and is listed here.",
  );
}

/** A sender chooses their own name, so the title is the id. @param {Pairing} pairing */
const titleOf = ({ bridge, sender }) => `${capitalised(bridge)} ${sender}`;

/** @param {Pairing} pairing @param {Reload} reload */
function card(pairing, reload) {
  const { code } = pairing;
  /** @type {import("../common/menu.js").MenuItem[]} */
  const actions = [
    {
      label: code ? "Refuse" : "Remove",
      icon: "trash",
      isDangerous: true,
      action: () => confirmRemove(pairing, reload),
    },
  ];
  const facts = Facts({
    "Calls themselves": pairing.name,
    Code: code,
    Expires: pairing.expires_at && moment(pairing.expires_at),
    Paired: pairing.paired_at && moment(pairing.paired_at),
  });
  const confirm = code && Button("Confirm", () => confirmPair(pairing, reload), { icon: "check" });
  const badge = code ? /** @type {[string, "warning"]} */ (["Waiting", "warning"]) : undefined;
  return NamedCard(titleOf(pairing), badge, actions, facts, confirm && h("div", {}, confirm));
}

/** @param {string | null} code @param {Reload} reload */
const pair = (code, reload) => post("api/pairings/confirm", { code }).then((done) => reload(titleOf(done)));

/** @param {Pairing} pairing @param {Reload} reload */
function confirmPair(pairing, reload) {
  const text = h(
    "p",
    {},
    `Go on only if the person you mean has the code ${pairing.code}. ${WHAT_IT_ALLOWS}`,
  );
  openDialog(`Let ${titleOf(pairing)} in?`, text, {
    confirm: "Let in",
    action: () => pair(pairing.code, reload),
  });
}

/** @param {Reload} reload */
function askForCode(reload) {
  /** @type {HTMLInputElement} */
  const input = h("input", { required: true, autocomplete: "off", "aria-label": "Code" });
  const text = h("p", {}, `Enter the code that the bot gave to someone you know. ${WHAT_IT_ALLOWS}`);
  openDialog("Pair a sender", [text, input], { confirm: "Let in", action: () => pair(input.value, reload) });
}

/** @param {Pairing} pairing @param {Reload} reload */
function confirmRemove(pairing, reload) {
  const title = titleOf(pairing);
  const text = h("p", {}, "If they write again, they get a new code. Their sessions stay.");
  const path = `api/pairings/${pairing.bridge}/${encodeURIComponent(pairing.sender)}`;
  const action = () => remove(path).then(() => reload(title));
  openDialog(`Remove ${title}?`, text, { confirm: "Remove", isDangerous: true, action });
}
