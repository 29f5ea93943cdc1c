import { Keyed, arrange, fill, h, redrawing } from "../../lib/dom.js";
import { titleOf } from "../../lib/format.js";
import { sessionLink } from "../../lib/places.js";
import { watchComparison } from "../../state/comparison.js";
import { empty, problem, spinner } from "../common/states.js";
import { TopBar, nameTab } from "../shell/top-bar.js";
import { AttemptCard } from "./attempt-card.js";

/** A session's forks in worktrees, side by side. @param {string} parentId @param {AbortSignal} signal */
export function ComparisonPage(parentId, signal) {
  const heading = h("div", { class: "heading" }, h("h1", {}, "Comparison"));
  const complaint = h("div", {});
  const columns = h("div", { class: "attempts" }, h("div", { class: "loading" }, spinner()));
  const redrawHeading = redrawing(heading);
  const none = empty("branch", "Nothing to compare", "This session has no forks in worktrees.");
  /** @type {Keyed<ReturnType<typeof AttemptCard>>} */
  const cards = new Keyed();
  const refresh = watchComparison(parentId, signal, show, fail);

  /** @param {import("../../state/comparison.js").Comparison} comparison */
  function show({ parent, attempts }) {
    const isAsked = attempts.some((each) => each.session.status === "waiting");
    nameTab(`${isAsked ? "Needs you: " : ""}${titleOf(parent)}`);
    redrawHeading(parent.title, () => [
      h("h1", { title: parent.title }, titleOf(parent)),
      h(
        "div",
        { class: "facts" },
        "Its forks, compared",
        h("a", { href: sessionLink(parent.id) }, "Parent session"),
      ),
    ]);
    const views = cards.map(
      attempts,
      (attempt) => attempt.id,
      () => AttemptCard(refresh),
    );
    views.forEach((view, index) => view.update(attempts[index], parent));
    arrange(columns, views.length ? views.map((view) => view.element) : [none]);
    fill(complaint);
  }

  /** What is known stays. @param {unknown} error */
  function fail(error) {
    columns.querySelector(":scope > .loading")?.remove();
    fill(complaint, problem(error, refresh));
  }
  return [TopBar(heading), h("div", { class: "scroll comparison" }, complaint, columns)];
}
