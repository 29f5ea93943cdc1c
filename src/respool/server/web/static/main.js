import { App } from "./components/shell/app.js";
import { SignIn } from "./components/shell/sign-in.js";
import { problem } from "./components/common/states.js";
import { ApiError, get, post, whenSignedOut } from "./lib/api.js";
import { applyTheme } from "./lib/theme.js";

/** Takes the code of a sign-in link out of the address bar and out of the history. */
function takeCode() {
  const code = /^#code=(.*)/.exec(location.hash)?.[1];
  if (code !== undefined) history.replaceState(null, "", location.pathname);
  return code;
}

const DID_NOT_HOLD =
  "The server accepted the sign-in, but it did not hold. Allow cookies for this address, and check that no proxy removes them.";

/** @param {string} [refusal] What the form says if this browser turns out not to be signed in. */
async function show(refusal = "") {
  try {
    const setup = await get("web/setup");
    whenSignedOut(() => location.reload());
    document.body.replaceChildren(App(setup));
  } catch (error) {
    const needsToken = error instanceof ApiError && error.status === 401;
    const signedIn = () => show(DID_NOT_HOLD);
    document.body.replaceChildren(needsToken ? SignIn(refusal, signedIn) : problem(error, () => show()));
  }
}

async function start() {
  const code = takeCode();
  if (!code) return show();
  // A link that is spent is no fault in a browser that is signed in anyway.
  const refusal = await post("web/sign-in", { code }).then(
    () => DID_NOT_HOLD,
    (error) => error.message,
  );
  return show(refusal);
}

applyTheme();
addEventListener("hashchange", () => location.hash.startsWith("#code=") && location.reload());
start();
