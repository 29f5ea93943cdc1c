import { post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { Field } from "../common/fields.js";
import { notice } from "../common/states.js";
import { messageIn } from "../common/toast.js";
import { Logo } from "./logo.js";

/** @param {string} refusal Why the last try did not work, if there was one. @param {() => unknown} signedIn */
export function SignIn(refusal, signedIn) {
  const token = h("input", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
  });
  const complaint = h("div", {}, refusal && notice("warning", "alert", refusal));

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await post("web/sign-in", { token: token.value });
      await signedIn();
    } catch (error) {
      fill(complaint, notice("danger", "alert", messageIn(error)));
      token.select();
    }
  }

  const hint =
    "Your API key, or the server’s token. That is RESPOOL_TOKEN or, if that is not set, the file “token” in the server’s data folder.";
  const submit = h("button", { class: "button primary" }, "Sign in");
  const form = h(
    "form",
    { class: "card", onsubmit },
    Logo(),
    h("h1", {}, "Sign in to Respool"),
    complaint,
    Field("Token or key", token, hint),
    submit,
  );
  return h("main", { class: "sign-in" }, form);
}
