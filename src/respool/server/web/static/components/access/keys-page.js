import { h } from "../../lib/dom.js";
import { agentName, counted, dollars, moment } from "../../lib/format.js";
import { empty } from "../common/states.js";
import { SANDBOX_MODES } from "../session/sandbox-field.js";
import { CardsPage, Facts, NamedCard, SpendBar, exactDollars } from "./cards.js";
import { confirmRevoke, openKeyForm, openRotation } from "./key-dialogs.js";

/** @import { Reload, Tone } from "./cards.js" */

/**
 * @typedef {object} Key
 * @property {string} name
 * @property {"active" | "expired" | "revoked"} state
 * @property {string[]} workspaces
 * @property {string[]} tools
 * @property {string[]} agents
 * @property {import("../../lib/types.js").Sandbox} sandbox
 * @property {string[] | null} models
 * @property {string} spent_usd
 * @property {string | null} max_usd
 * @property {number | null} max_runs
 * @property {number | null} requests_per_minute
 * @property {number | null} tokens_per_minute
 * @property {number} created_at
 * @property {number | null} expires_at
 * @property {number | null} rotated_at
 * @property {number | null} grace_until
 * @property {number | null} revoked_at
 */

/** @type {Record<string, [string, Tone]>} */
const BADGES = { expired: ["Expired", "warning"], revoked: ["Revoked", ""] };

/** @param {import("../../lib/types.js").Setup} setup */
export function KeysPage(setup) {
  /** @param {Key[]} keys @param {Reload} reload */
  function draw(keys, reload) {
    if (!keys.length)
      return empty(
        "key",
        "No keys yet",
        "A key lets a colleague or a program in. It sees only its own sessions and usage.",
      );
    const revokedLast = keys.toSorted((a, b) => Number(!!a.revoked_at) - Number(!!b.revoked_at));
    return revokedLast.map((key) => card(key, reload));
  }

  /** @param {Key} key @param {Reload} reload */
  function card(key, reload) {
    /** @type {import("../common/menu.js").MenuItem[]} */
    const actions = [
      { label: "Change", icon: "edit", action: () => openKeyForm(setup, key, reload) },
      { label: "Rotate", icon: "key", action: () => openRotation(key, reload) },
      { label: "Revoke", icon: "trash", isDangerous: true, action: () => confirmRevoke(key, reload) },
    ];
    return NamedCard(key.name, BADGES[key.state], key.revoked_at ? [] : actions, spend(key), facts(key));
  }

  return CardsPage(
    "Keys",
    "api/keys",
    { label: "New key", open: (reload) => openKeyForm(setup, null, reload) },
    draw,
  );
}

/** @param {Key} key */
function spend({ spent_usd, max_usd }) {
  if (max_usd === null) return h("b", {}, `${dollars(spent_usd)} spent`);
  return SpendBar(`${dollars(spent_usd)} of ${exactDollars(max_usd)}`, Number(spent_usd), Number(max_usd));
}

/** @param {Key} key */
function facts(key) {
  const created = moment(key.created_at);
  if (key.revoked_at) return Facts({ Created: created, Revoked: moment(key.revoked_at) });
  const limits = [
    key.requests_per_minute && `${counted(key.requests_per_minute, "request")} a minute`,
    key.tokens_per_minute && `${counted(key.tokens_per_minute, "token")} a minute`,
    key.max_runs && `${counted(key.max_runs, "run")} at once`,
  ];
  const grace = key.grace_until ? `. The old secret works until ${moment(key.grace_until)}` : "";
  return Facts({
    Models: key.models ? key.models.join(", ") || "None" : "All",
    Workspaces: key.workspaces.join(", "),
    Tools: key.tools.join(", "),
    Agents: key.agents.map(agentName).join(", "),
    Sandbox: key.sandbox === "off" ? null : SANDBOX_MODES[key.sandbox],
    Limits: limits.filter(Boolean).join(", "),
    Created: created,
    Rotated: key.rotated_at && moment(key.rotated_at) + grace,
    [key.state === "expired" ? "Expired" : "Expires"]: key.expires_at && moment(key.expires_at),
  });
}
