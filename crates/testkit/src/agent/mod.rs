//! An ACP v1 agent that executes the script in its prompt, run as `scripted-agent DIRECTORY`.
//!
//! A prompt without a script is answered with `You said: PROMPT`. A script is the text after the last `do:`, in steps
//! separated by `;`, such as `do: say one; gate middle; say two`. In an argument, `\n` is a line break and `\s` a
//! space.
//!
//! | Step | Does |
//! |---|---|
//! | `say TEXT`, `think TEXT` | One chunk of the answer, or of thought |
//! | `stream N [MS]` | [`tokens`]`(N)`, one token per chunk, MS milliseconds apart |
//! | `tiny TEXT` | TEXT in chunks of one to three characters |
//! | `flood-text N`, `flood-tools N` | N chunks of one character, or N tool calls, at full speed. They are not replayed |
//! | `updates PATH` | Sends each line of that file as a session update, at full speed. They are not replayed |
//! | `code LINES`, `table ROWS` | [`code_block`]`(LINES)`, [`table`]`(ROWS)` |
//! | `tool TITLE`, `tool-done` | Starts a tool call; completes the last one |
//! | `plan A, B`, `usage [USD]` | A plan whose first entry is in progress; a usage update |
//! | `tokens N` | Reports N tokens in the prompt's response |
//! | `commands A, B` | Names the agent's own slash commands |
//! | `title TEXT` | Gives the session a title |
//! | `ask [COMMAND]`, `ask-edit FILE` | Asks permission to run, or with a diff; says `Outcome: ID.` or `Outcome: cancelled.` |
//! | `ask-silent COMMAND` | Asks permission to run, and says nothing |
//! | `ask-call PATH` | Asks permission for the tool call that the file holds as JSON |
//! | `ask-plan TEXT` | Asks to go ahead with a plan, and then goes back to the default mode |
//! | `form SCHEMA` | Asks the questions of a JSON schema; says `Filled: JSON` or `Declined.` |
//! | `mcp SERVER TOOL [JSON]` | Calls a tool of one of the session's MCP servers; says `Tool: TEXT` or `Tool error: TEXT` |
//! | `options ID=KIND=LABEL, …` | The options of later requests. At first: `Allow`, `Always allow` and `Reject` |
//! | `rpc-id JSON` | The JSON-RPC id of later requests. Otherwise they count from 0 in each process |
//! | `remember WORD`, `recall` | Stores a word with the session; says `I remember: A, B.` |
//! | `mode`, `model`, `cwd`, `env` | Says `Mode: ID.`, `Model: ID.`, `Cwd: PATH`, or a `NAME=value` line per variable |
//! | `option ID` | Says `ID: VALUE.` of `effort` or `sandbox` |
//! | `write FILE TEXT` | Writes a line to a file |
//! | `stamp` | Records the time, for [`AgentControl::timestamps`] |
//! | `shell LINE` | Runs LINE with `sh` and says what it printed |
//! | `grandchildren` | Spawns [`GRANDCHILDREN`] orphans with no environment, in sessions of their own, that ignore SIGTERM |
//! | `gate NAME` | Waits until the test calls [`AgentControl::open_gate`] |
//! | `pause MS`, `hang` | Waits that long, or until cancelled |
//! | `deaf` | From here on, this turn ignores a cancel |
//! | `cancel-as REASON` | The stop reason with which a cancel is answered |
//! | `end [REASON]` | Answers the prompt now. Later steps run after the turn: `say a; end; pause 100; say b` |
//! | `fail MESSAGE` | Answers the prompt with an error |
//! | `crash [TEXT]` | Writes TEXT to stderr and exits with status 3 |
//! | `huge MB` | A tool result of that size on one line, now and on each load |
//! | `garbage` | Lines that are not JSON, not UTF-8, or not known to ACP |
//!
//! Behavior that a prompt cannot control is set with an [`AgentBehavior`].

mod control;
mod history;
pub mod login;
mod mcp;
mod orphans;
mod samples;
mod script;
mod server;
mod turn;
mod wire;

pub use control::{AgentBehavior, AgentControl};
pub use orphans::{GRANDCHILD_ARGUMENT, GRANDCHILDREN};
pub use samples::{code_block, table, tokens};
pub use server::main;
