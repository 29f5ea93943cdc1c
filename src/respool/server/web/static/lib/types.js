// The parts of the server's answers that the page reads.

/**
 * @typedef {{version: string, model: string | null, roots: string[], sandbox: Sandbox, least_sandbox: Sandbox, key: SignedInKey | null}} Setup
 * @typedef {"off" | "workspace" | "offline"} Sandbox
 * @typedef {{name: string, is_chat_only: boolean, agents: string[], must_name_model: boolean, model: string | null}} SignedInKey
 * @typedef {{code: string, message: string}} Notice
 * @typedef {"both" | "conversation" | "files"} Scope
 * @typedef {{handle?: string, url?: string}} Image
 * @typedef {{call_id: string, name: string, arguments: string, cut_off?: boolean}} Call
 * @typedef {{before_id: string | null, outcome: Outcome | null, changed_files: number}} Landmark
 * @typedef {{name: string, url: string}} AttachedFile
 * @typedef {{text: string, images: string[], files: AttachedFile[]}} Message Its images and files are data URLs.
 * @typedef {{text: string, files: string[], images: number}} PendingMessage
 */

/**
 * @typedef {object} FileChange
 * @property {string} path
 * @property {string | null} patch
 * @property {boolean} secret
 * @property {string} [status] In a diff.
 * @property {string} [action] In a plan.
 * @property {string[]} notes What its lines do not show.
 * @property {string | null} readable_patch Without changes of line ends.
 * @property {boolean} [binary]
 * @property {string | null} [moved_from]
 * @property {boolean} [isOverwritten] The page's own note that it was in conflict.
 */

/**
 * @typedef {{path: string, reason: string, message: string | null}} FileConflict
 * @typedef {{id: string, subject: string}} GitCommit
 * @typedef {{id: string, title: string | null}} Relative
 * @typedef {{id: string, start_id: string, merged: boolean}} WorktreeFork
 * @typedef {{forks: WorktreeFork[], merges_into: Relative | null, folder_gone: boolean, apart: string | null}} Family
 */

/**
 * @typedef {object} Repository
 * @property {string} path
 * @property {string | null} branch
 * @property {string | null} commit
 * @property {string | null} target_branch
 * @property {string | null} target_commit
 * @property {GitCommit[]} commits
 * @property {GitCommit[]} stashes
 * @property {boolean} restored
 */

/**
 * What a rewind or a merge would do, or did.
 * @typedef {object} Plan
 * @property {FileChange[]} files
 * @property {FileConflict[]} conflicts
 * @property {string[]} uncovered
 * @property {Record<string, string>} why_uncovered
 * @property {{repositories: Repository[]} | null} git
 * @property {Notice[]} warnings
 * @property {string | null} undo_checkpoint_id
 * @property {number} discarded_turns
 * @property {string[]} discarded_prompts
 * @property {string | null} plan Binds the confirmation to this preview.
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string | null} title
 * @property {string | null} user
 * @property {string} agent
 * @property {string | null} model
 * @property {string | null} workspace
 * @property {{path: string, origin: string, branch: string | null} | null} worktree
 * @property {string | null} instructions
 * @property {"idle" | "queued" | "running" | "waiting"} status
 * @property {boolean} held
 * @property {[start: number, end: number][]} title_marks
 * @property {"ask" | "auto"} approval
 * @property {Sandbox} sandbox
 * @property {object[]} granted
 * @property {string} origin
 * @property {string | null} imported_from
 * @property {boolean} pinned
 * @property {boolean} archived
 * @property {string | null} parent_id
 * @property {string | null} key
 * @property {string | null} successor_id
 * @property {{daily_at: string | null, tz: string, idle_minutes: number | null} | null} reset
 * @property {string | null} reset_to_id
 * @property {{session_id: string, call_id: string} | null} child_of
 * @property {string | null} active_run_id
 * @property {string[]} queued_run_ids
 * @property {number} updated_at
 */

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} kind
 * @property {string | null} run_id
 * @property {number} [created_at]
 * @property {string} [role]
 * @property {string} [text]
 * @property {string} [reasoning]
 * @property {boolean} [abridged] It was too long to be listed whole.
 * @property {boolean} [erased] Of a compaction.
 * @property {string} [stop]
 * @property {Call[]} [calls]
 * @property {Image[]} [images]
 * @property {(Image & {name: string, media_type?: string})[]} [files]
 * @property {string} [typed_text] Its `text` without the `text_files`.
 * @property {{name: string, text?: string}[]} [text_files]
 * @property {string} [call_id]
 * @property {string} [outcome]
 * @property {number} [bytes]
 * @property {string} [handle]
 * @property {string} [summary]
 * @property {string} [through_id]
 * @property {string} [trigger]
 * @property {string} [method]
 * @property {number} [tokens_before]
 * @property {number} [tokens_after]
 */

/**
 * @typedef {object} Outcome
 * @property {string} status
 * @property {string | null} [reason]
 * @property {Notice | null} [error]
 * @property {Notice[]} warnings
 * @property {string | null} [checkpoint_id]
 */

/**
 * @typedef {object} Approval
 * @property {string} call_id
 * @property {"tool" | "question" | "plan"} kind
 * @property {string} name
 * @property {string} arguments
 * @property {string | null} command
 * @property {string | null} text
 * @property {string[]} choices
 * @property {string[]} always_allows
 * @property {boolean} leaves_sandbox
 */

/**
 * @typedef {object} ProposedFile
 * @property {string} path
 * @property {"added" | "modified" | "deleted"} status
 * @property {string | null} patch
 * @property {string | null} note
 */

/**
 * @typedef {object} RunState
 * @property {string} id
 * @property {string | null} model
 * @property {string} output_text
 * @property {number} created_at
 * @property {number | null} finished_at
 * @property {boolean} held
 * @property {"stopped" | "interrupted" | "failed" | "rewound" | null} hold_reason
 * @property {boolean} rolled_back
 * @property {boolean} recorded
 * @property {boolean} planning
 * @property {string[]} pending_input
 * @property {PendingMessage[]} pending_messages
 * @property {Approval[]} pending_approvals
 * @typedef {Outcome & RunState} Run
 */

/**
 * @typedef {object} TimelineRow
 * @property {"start" | "turn" | "merge" | "checkpoint" | "compaction" | "rewind" | "undo" | "now"} kind
 * @property {string} title
 * @property {string | null} detail
 * @property {string | null} label
 * @property {number | null} created_at
 * @property {string | null} checkpoint_id The state after it.
 * @property {string | null} before_id
 * @property {Scope | null} scope
 * @property {number | null} parent
 * @property {boolean} on_path
 * @property {boolean} inherited
 * @property {boolean} here
 * @property {boolean} files_here
 */

/**
 * @typedef {object} Context
 * @property {number} tokens
 * @property {number | null} window
 * @property {number | null} compacts_at
 * @property {boolean} estimate
 * @property {boolean} reported
 * @property {string | null} model
 * @property {{text: string | null, tokens: number}} instructions
 * @property {{names: string[], definitions: ToolDefinition[], tokens: number}} tools
 * @property {(Entry & {entry_id: string, tokens: number, compaction?: boolean})[]} messages
 * @typedef {{name: string, description: string | null, parameters: object | null}} ToolDefinition
 */

/**
 * @typedef {object} Usage
 * @property {number} calls
 * @property {number} input_tokens
 * @property {number} cache_read_tokens
 * @property {number} cache_write_tokens
 * @property {number} output_tokens
 * @property {string | null} cost_usd
 * @property {number} calls_without_price
 * @property {number} calls_without_usage
 * @typedef {"session" | "key" | "user" | "workspace"} OptionalGrouping
 * @typedef {"day" | "model" | "agent" | "purpose" | OptionalGrouping} Grouping
 * @typedef {Usage & Record<Exclude<Grouping, OptionalGrouping>, string> & Record<OptionalGrouping, string | null>} UsageGroup
 */

/**
 * @typedef {object} Agent
 * @property {string} name
 * @property {string} title
 * @property {boolean} installed
 * @property {boolean} ready
 * @property {string | null} advice
 * @property {{steering: boolean, compaction_focus: boolean}} capabilities
 */

/**
 * @typedef {object} Storage
 * @property {number} bytes
 * @property {Record<string, number>} kinds
 * @property {number | null} max_bytes
 * @property {boolean} over_budget
 * @property {"warn" | "enforce"} mode
 * @property {number | null} max_age_seconds
 * @property {number | null} max_sessions
 * @property {number | null} max_checkpoints
 */

/** @typedef {{type: string, seq?: number, [field: string]: any}} SessionEvent */

export {};
