// The one place where errors and warnings get the page's own words.
// The server's messages are written for programs too, so they name fields, and quote what a provider sent.

/** @typedef {{message?: string | null, code?: string | null, param?: string | null}} Problem */

const SIGNED_OUT = "You are no longer signed in. Reload the page to sign in again.";

/** What the page calls the fields of a request. @type {Record<string, string>} */
const FIELDS = {
  agent: "the agent",
  at: "the date and time",
  check: "the check",
  cron: "the cron expression",
  deliver: "the chat",
  expires_at: "the expiry",
  focus: "the focus",
  input: "the message",
  instructions: "the instructions",
  label: "the label",
  limits: "the limits",
  max_tokens: "the limit in tokens",
  max_usd: "the limit in dollars",
  model: "the model",
  models: "the models",
  path: "the folder",
  q: "the search",
  reset: "the timed reset",
  result: "the reason",
  title: "the title",
  token: "the token",
  tools: "the tools",
  tz: "the time zone",
  user: "the end user",
  webhook: "the webhook",
  workspace: "the workspace",
  workspaces: "the workspaces",
};

/** What the page says in place of the server's message, by code. @type {Record<string, string>} */
const INSTEAD = {
  checkpoint_not_found: "That point in the history is no longer there.",
  empty_input: "The message is empty.",
  entry_not_found: "That message is no longer there.",
  focus_not_supported: "This agent cannot be given a focus. Leave it empty.",
  not_pending: "This question has been answered already, or its run has ended.",
  nothing_to_merge: "Only a fork that has a folder of its own can be merged.",
  origin_not_allowed:
    "The server does not accept this page’s address. Add it to the allowed origins in the server’s config.",
  overloaded: "The server has as many runs as it may. Try again soon.",
  run_not_found: "That turn is no longer there.",
  schedule_not_found: "This schedule is no longer there.",
  session_archived: "This session is archived. Unarchive it to go on.",
  session_not_found: "This session is no longer there.",
};

/** What to do about it. It stands in for advice that names a field. @type {Record<string, string>} */
const ADVICE = {
  context_length_exceeded:
    "Shorten the message, compact the session, or choose a model with a larger window.",
  merge_conflict: "Choose which side to keep.",
  provider_denied: "Check the key that the server has for this provider.",
  provider_unavailable: "It may work again in a moment.",
  rate_limit_exceeded: "The provider is limiting requests. Wait a moment, and try again.",
  rewind_conflict: "Choose whether to leave the conflicts alone or to rewind them too.",
};

/** The server's phrases that name a field or a setting, in the page's terms. @type {[RegExp, string][]} */
const PHRASES = [
  [/^Send the server's token .*/, SIGNED_OUT],
  [/, or set `(?:stop|force)`/, ""],
  [/, or set `agents\.\S+` in the config/, ", or name its command in the server’s config"],
  [/Name a `model` in the request/, "Choose a model"],
  [/only with `enforce`/, "only if you include what is over a limit"],
  [/`snapshots\.\w+` allows/, "the server allows"],
  [/Set `worktree_folder` to another/, "Name another folder for worktrees in the server’s config"],
  [/^`worktree`/, "A worktree"],
  [/leave out `workspace`/, "leave the workspace empty"],
  [/^The body is larger than the limit of.*/, "That is more than the server takes at once. Send less."],
  [/ \(`\w+`\)/g, ""],
];

/** For a reply that is not the server's own, as from a proxy. @type {Record<number, string>} */
const STATUSES = {
  401: SIGNED_OUT,
  403: "Something between this page and the server refused the request.",
  404: "The server was not found at this address. Reload the page.",
  413: "That is more than the server, or a proxy in front of it, takes at once. Send less.",
  429: "There are too many requests at the moment. Wait a little, and try again.",
};

const QUOTES_A_PROVIDER = /^The provider of /;
const SETS_A_FIELD = /(?:^|(?<=\. ))(?:To [^.`]*, )?(?:set|pass|shorten) `[^`]*`.*?(?:\.(?= |$)|$)/gi;
const HTML = /<(?:!doctype|\?xml|html|head|body|title|h1)\b.*/is;
const JSON_TEXT = /\[?\{\s*\\?["'][^"'\n]{1,80}["']\s*:.*/s;
const JSON_MESSAGE = /["'](?:message|msg|detail|error)["']\s*:\s*(["'])((?:\\.|(?!\1).)+)/s;

/**
 * An error or a warning of the server's, also one that a run ended with, as the page says it.
 * @param {Problem} problem
 */
export function inWords({ message, code, param }) {
  const text = message ?? "";
  const own = lookUp(INSTEAD, code) ?? aboutField(text, param);
  if (own) return own;
  const said = withoutBody(QUOTES_A_PROVIDER.test(text) ? text : withoutFields(text))
    .replace(/`([^`]+)`/g, "“$1”")
    .trim();
  const advice = lookUp(ADVICE, code);
  if (!said) return advice ?? "Something went wrong, and no reason was given.";
  return advice ? `${/[.!?…]$/.test(said) ? said : `${said}.`} ${advice}` : said;
}

/** @param {number} status Of a reply that has no message of the server's. */
export function statusInWords(status) {
  const isDown = status >= 502 && status <= 504;
  const otherwise = isDown
    ? "The server is not answering. It may be restarting, so try again in a moment."
    : `The server could not do that (status ${status}).`;
  return STATUSES[status] ?? otherwise;
}

/** @param {Record<string, string>} table @param {string | null | undefined} key */
const lookUp = (table, key) => (key && Object.hasOwn(table, key) ? table[key] : undefined);

/** A value that failed the server's validation. @param {string} message @param {Problem["param"]} param */
function aboutField(message, param) {
  if (!/^(?:Invalid `[^`]*`:|`[^`]*` is required)/.test(message)) return undefined;
  const field = lookUp(FIELDS, param?.split(/[.[]/)[0]);
  if (!field) return "The server did not understand this request. Reload the page, and try again.";
  const limit = /at most (\d+) characters/.exec(message)?.[1];
  if (limit) return `Shorten ${field} to at most ${Number(limit).toLocaleString("en")} characters.`;
  if (/is required|at least 1 /.test(message)) return `Fill in ${field}.`;
  return `The server cannot use ${field} as it is.`;
}

/** @param {string} message */
function withoutFields(message) {
  return PHRASES.reduce((text, [phrase, words]) => text.replace(phrase, words), message)
    .replace(SETS_A_FIELD, "")
    .replace(/(^|\. )?`(\w+)(?:[.[][^`]*)?`/g, (whole, start, name, at) => {
      const field = lookUp(FIELDS, name);
      if (!field) return whole;
      return start || at === 0 ? `${start ?? ""}T${field.slice(1)}` : field;
    });
}

/**
 * Of a web page or of JSON that a message ends in, only what it says. Agents pass both on, often cut short.
 * @param {string} message
 * @returns {string}
 */
function withoutBody(message) {
  const plain = message.replace(JSON_TEXT, saidInJson).replace(HTML, saidInHtml);
  return plain === message ? message : plain.replace(/[\s:-]+$/, ".");
}

/** @param {string} json */
function saidInJson(json) {
  const said = JSON_MESSAGE.exec(json)?.[2] ?? "";
  const unescaped = said.replace(/\\(u[0-9a-f]{4}|.)/gi, (_, escape) => {
    if (escape.length > 1) return String.fromCharCode(parseInt(escape.slice(1), 16));
    return "nrt".includes(escape) ? " " : escape;
  });
  return withoutBody(unescaped);
}

/** @param {string} html */
function saidInHtml(html) {
  const heading = /<(?:title|h1)[^<>]*>([^<]+)/i.exec(html)?.[1];
  return heading?.replace(/&#?\w+;/g, " ").trim() ?? "a web page came in place of an answer.";
}
