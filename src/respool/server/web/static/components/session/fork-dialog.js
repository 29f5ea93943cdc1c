import { h } from "../../lib/dom.js";
import { titleOf } from "../../lib/format.js";
import { postOnce } from "../../lib/once.js";
import { go, sessionLink, sessionsChanged } from "../../lib/places.js";
import { openDialog } from "../common/dialog.js";
import { Choice, Field } from "../common/fields.js";
import { AgentFields } from "./agent-fields.js";

/** @param {import("./session-page.js").Stage} stage @param {string | null} checkpointId Null for now. */
export function openFork({ live, setup }, checkpointId) {
  const session = live.session;
  if (!session) return;
  const title = h("input", { value: `${titleOf(session).slice(0, 900)} (fork)`, maxlength: 1000 });
  const agent = AgentFields(setup, session.agent, session.model);
  const workspace = h("input", {
    placeholder: session.workspace ? "The same folder" : "None",
    spellcheck: "false",
    maxlength: 4096,
  });
  const worktree = Choice("In a worktree of its own", draw);

  const send = postOnce();

  function draw() {
    folderField.hidden = worktree.input.checked;
    worktreeHint.hidden = !worktree.input.checked;
  }

  async function action() {
    const place = worktree.input.checked ? { worktree: true } : { workspace: workspace.value.trim() || null };
    const fork = await send(`${live.path}/fork`, {
      checkpoint_id: checkpointId,
      ...agent.values(),
      title: title.value.trim() || null,
      ...place,
    });
    sessionsChanged();
    go(sessionLink(fork.id));
  }

  const hint =
    session.workspace &&
    "A new or empty folder gets the files of this point. Without one, both sessions share the folder as it is now.";
  const folderField = Field("Workspace", workspace, hint);
  const worktreeHint = h(
    "small",
    { hidden: true },
    "It gets the files of this point, on a branch of its own, or as a plain copy without git. Both sessions can work at once, and you can merge it back.",
  );
  const content = [
    h(
      "p",
      {},
      `A new session with the history up to ${checkpointId ? "this point" : "now"}. This one stays as it is.`,
    ),
    Field("Title", title),
    h("div", { class: "field-pair" }, agent.fields),
    !setup.key?.is_chat_only && session.workspace && worktree.element,
    worktreeHint,
    !setup.key?.is_chat_only && folderField,
  ];
  openDialog("Fork this session", content, { confirm: "Fork", action });
}
