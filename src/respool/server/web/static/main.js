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

async function start() {
  const code = takeCode();
  // A link that is spent is no fault in a browser that is signed in anyway.
  const refusal = code
    ? await post("web/sign-in", { code }).then(
        () => "",
        (error) => error.message,
      )
    : "";
  try {
    const setup = await get("web/setup");
    whenSignedOut(() => location.reload());
    document.body.replaceChildren(App(setup));
  } catch (error) {
    const needsToken = error instanceof ApiError && error.status === 401;
    document.body.replaceChildren(needsToken ? SignIn(refusal, start) : problem(error, start));
  }
}

applyTheme();
addEventListener("hashchange", () => location.hash.startsWith("#code=") && location.reload());
start();
