// What a rewind means for git, in words.

import { h } from "../../lib/dom.js";
import { counted, unmasked } from "../../lib/format.js";
import { notice } from "../common/states.js";

/** @import { FileConflict, GitCommit, Plan, Repository } from "../../lib/types.js" */

// The server lists no more commits than this.
const MOST_COMMITS = 50;

/** @param {Plan} plan */
const repositoriesOf = (plan) => plan.git?.repositories ?? [];

/** Whether more than its stashes differs. @param {Repository} repository */
const hasMoved = ({ branch, commit, target_branch, target_commit, commits }) =>
  branch !== target_branch || commit !== target_commit || commits.length > 0;

/** @param {string | null} branch @param {string | null} commit */
function position(branch, commit) {
  if (!branch) return `the commit ${commit?.slice(0, 7)}`;
  return `${unmasked(branch)} ${commit ? `at ${commit.slice(0, 7)}` : "with no commit"}`;
}

/** What to call a repository. One in or around the workspace's top is simply Git. @param {string} path */
const nameOf = (path) => (/^(\.\.?\/?)*$/.test(path) ? "Git" : `Git in ${unmasked(path)}`);

/** @param {GitCommit[]} commits */
const commitCount = ({ length }) =>
  length < MOST_COMMITS ? counted(length, "commit") : `${length} or more commits`;

/** @param {GitCommit[]} stashes */
const stashCount = ({ length }) => (length === 1 ? "1 stash" : `${length} stashes`);

/**
 * What differs in each repository, and the choice to take that back.
 * @param {Plan} plan
 * @param {HTMLElement} choice
 * @param {boolean} isChosen
 */
export function GitChanges(plan, choice, isChosen) {
  const repositories = repositoriesOf(plan);
  // The undoing of a rewind takes git back without being asked.
  const isOffered = isChosen || repositories.some((each) => hasMoved(each) && !each.restored);
  if (!repositories.length && !isOffered) return null;
  const content = h("div", { class: "git-changes" }, repositories.flatMap(differences), isOffered && choice);
  return notice("plain", "branch", content);
}

/** @param {Repository} repository */
function differences(repository) {
  const { commits, stashes, restored } = repository;
  const now = h("code", {}, position(repository.branch, repository.commit));
  const then = h("code", {}, position(repository.target_branch, repository.target_commit));
  const name = h("strong", {}, nameOf(repository.path));
  const fate = restored ? "will be taken back, and kept under refs/respool/kept/" : "will stay";
  return [
    !hasMoved(repository) && h("p", {}, name, " stays on ", now, "."),
    hasMoved(repository) &&
      (restored
        ? h("p", {}, name, " will leave ", now, " and go back to ", then, ".")
        : h("p", {}, name, " stays on ", now, ". It was on ", then, " then.")),
    listed(`${commitCount(commits)} made since ${fate}:`, commits, 7),
    listed(`${stashCount(stashes)} made since will stay:`, stashes),
  ];
}

/** @param {string} heading @param {GitCommit[]} commits @param {number} [idLength] */
function listed(heading, commits, idLength) {
  const items = commits.map(({ id, subject }) =>
    h("li", {}, h("code", {}, id.slice(0, idLength)), ` ${unmasked(subject)}`),
  );
  return items.length && h("div", {}, heading, h("ul", { class: "commits" }, items));
}

/** @param {FileConflict} conflict */
export const isGitConflict = (conflict) => conflict.reason.startsWith("git_");

/** @param {FileConflict} conflict @param {Plan} plan @param {boolean} goesBack Whether git was asked to. */
export function gitConflict({ path, reason, message }, plan, goesBack) {
  const folder = path.replace(/\/?\.git$/, "") || ".";
  const name = nameOf(folder);
  const repository = repositoriesOf(plan).find((each) => each.path === folder);
  const canGoBack = !goesBack && repository && repository.branch !== repository.target_branch;
  /** @type {Record<string, string>} */
  const causes = {
    git_branch: canGoBack
      ? "is on another branch than it was then. To go back to it, tick the box above."
      : "was switched to another branch by someone else. Switch back yourself first.",
    git_in_progress: "is in the middle of a merge, a rebase or the like. Finish or abort that first.",
    git_pushed: "cannot go back: one of the commits has been pushed.",
    git_not_ours: "cannot go back: this session did not make one of the commits.",
  };
  const cause = causes[reason] ?? `cannot go back. ${unmasked(message ?? "")}`;
  return `${name} ${cause} Otherwise, its files can be left alone, or rewound with git staying as it is.`;
}

/** What a rewind did in git. Empty if there is nothing to say. @param {Plan} done */
export function gitOutcome(done) {
  const sentences = repositoriesOf(done).flatMap((repository) => {
    const { commits, stashes, restored } = repository;
    const name = nameOf(repository.path);
    const fate = restored ? "It took back" : "It keeps";
    const keptAt = restored ? ", kept under refs/respool/kept/" : " made since";
    return [
      restored
        ? `${name} is back on ${position(repository.target_branch, repository.target_commit)}.`
        : `${name} is still on ${position(repository.branch, repository.commit)}.`,
      commits.length && `${fate} ${commitCount(commits)}${keptAt}.`,
      stashes.length && `It keeps ${stashCount(stashes)} made since.`,
    ];
  });
  return sentences.filter(Boolean).join(" ");
}
