//! The table of all commands. It drives parsing, help and the platforms' command menus.

use super::login::LoginCommand;
use super::spec::{ArgKind, ArgSpec, CommandSpec, Values};
use super::{
    ApprovalDecision, Command, ForkCommand, HistoryCommand, HostsCommand, LogQuery, LogScope, MemberCommand, Mode,
    NewSchedule, OptionChange, QueueRemoval, RewindCommand, ScheduleCommand, Scope, Spawn, ThreadMode, TimeoutKind,
    UserArgument,
};
use crate::agent::profile::{MODE, MODEL, Permissions};
use crate::delegation::DelegationCommand;
use crate::error::{Code, UserError};
use crate::provider::HoldCommand;
use crate::pull_request::{PullRequestAction, PullRequestCommand};
use crate::schedule::Change;
use crate::time::parse_duration;
use crate::workspace::source::StartPoint;

const MAX_LABEL_CHARS: usize = 64;
const MAX_VALUE_CHARS: usize = 200;
const MAX_CWD_CHARS: usize = 4096;

const PERMISSION_RULES: &[&str] = &["ask", "deny", "auto", "allow"];

const SESSION: ArgSpec = ArgSpec {
    suggest: true,
    ..ArgSpec::new("session", ArgKind::Word, "session", "A session key or label (default: this thread's session)")
};
const SESSION_FLAG: ArgSpec = ArgSpec { kind: ArgKind::Flag, placeholder: "SESSION", ..SESSION };
const APPROVAL: ArgSpec =
    ArgSpec::new("approval", ArgKind::Word, "request", "The request id (default: the oldest pending request)");
const RUN: ArgSpec = ArgSpec::new("run", ArgKind::Flag, "RUN", "Apply only to this run id");
const DELEGATION_ID: ArgSpec = ArgSpec::new("id", ArgKind::Flag, "ID", "Apply only to this review or race");
const CWD: ArgSpec =
    ArgSpec { max_chars: Some(MAX_CWD_CHARS), ..ArgSpec::new("cwd", ArgKind::Flag, "DIR", "The working directory") };
const VALUE: ArgSpec = ArgSpec {
    max_chars: Some(MAX_VALUE_CHARS),
    ..ArgSpec::new("value", ArgKind::Rest, "value", "The new value; omit it to list the choices")
};
const DURATION: ArgSpec = ArgSpec {
    required: true,
    is_duration: true,
    ..ArgSpec::new("time", ArgKind::Rest, "time|off", "A duration such as 30m, 2h or 7d, or off")
};
const MEMBER_ACTION: ArgSpec = ArgSpec::new("action", ArgKind::Word, "", "Omit it to list them");
const USER: ArgSpec = ArgSpec::new("user", ArgKind::Rest, "user", "A mention or a user id");

pub const CATALOG: &[CommandSpec] = &[
    CommandSpec {
        path: &["acp", "spawn"],
        summary: "Start a session, optionally with a first prompt",
        fields: &[
            ArgSpec {
                suggest: true,
                ..ArgSpec::new("agent", ArgKind::Word, "agent", "The agent to run (default: the configured agent)")
            },
            ArgSpec {
                choices: &["persistent", "oneshot"],
                ..ArgSpec::new("mode", ArgKind::Flag, "MODE", "persistent stays open; oneshot closes after one answer")
            },
            ArgSpec {
                choices: &["auto", "here", "off"],
                ..ArgSpec::new(
                    "thread",
                    ArgKind::Flag,
                    "WHERE",
                    "auto creates a thread if needed; here uses this one; off uses none",
                )
            },
            ArgSpec {
                suggest: true,
                ..ArgSpec::new("project", ArgKind::Flag, "NAME", "One of the configured projects")
            },
            ArgSpec {
                choices: &["yes", "no"],
                ..ArgSpec::new("worktree", ArgKind::Switch, "", "Work on a new branch in a separate git worktree")
            },
            ArgSpec::new("base", ArgKind::Flag, "REF", "The branch, tag or commit that the worktree starts from"),
            ArgSpec::new("branch", ArgKind::Flag, "NAME", "The worktree's branch, new or existing"),
            CWD,
            ArgSpec {
                max_chars: Some(MAX_LABEL_CHARS),
                ..ArgSpec::new("label", ArgKind::Flag, "NAME", "A name for the session")
            },
            ArgSpec::new("node", ArgKind::Flag, "NODE", "The fleet node to run the session on"),
            ArgSpec {
                max_chars: Some(MAX_VALUE_CHARS),
                ..ArgSpec::new("model", ArgKind::Flag, "MODEL", "The model (default: the agent's own)")
            },
            ArgSpec {
                is_duration: true,
                ..ArgSpec::new("timeout", ArgKind::Flag, "TIME", "Limit how long each turn may take, such as 30m")
            },
            ArgSpec {
                choices: PERMISSION_RULES,
                ..ArgSpec::new("permissions", ArgKind::Flag, "RULE", "How the agent's permission requests are handled")
            },
            ArgSpec::new("pr", ArgKind::Flag, "N", "Work on this pull request"),
            ArgSpec::new("issue", ArgKind::Flag, "N", "Work on this issue"),
            ArgSpec::new("prompt", ArgKind::Rest, "prompt", "The first prompt"),
        ],
        build: build_spawn_command,
    },
    CommandSpec {
        path: &["acp", "steer"],
        summary: "Redirect the agent now, ahead of the queue",
        fields: &[
            SESSION_FLAG,
            ArgSpec { required: true, ..ArgSpec::new("text", ArgKind::Rest, "text", "The new instruction") },
        ],
        build: |mut values| Command::Steer {
            session: values.remove("session"),
            text: values.remove("text").unwrap_or_default(),
        },
    },
    CommandSpec {
        path: &["acp", "cancel"],
        summary: "Cancel the current turn and keep the session",
        fields: &[SESSION, RUN],
        build: |mut values| Command::Cancel {
            session: values.remove("session"),
            run: values.remove("run").map(Into::into),
        },
    },
    CommandSpec {
        path: &["acp", "close"],
        summary: "Close a session and terminate its processes",
        fields: &[SESSION],
        build: |mut values| Command::Close { session: values.remove("session") },
    },
    CommandSpec {
        path: &["acp", "approve"],
        summary: "Allow the agent's request once, or select one of its choices",
        fields: &[
            APPROVAL,
            ArgSpec::new("choice", ArgKind::Number, "number", "The number of the choice, starting at 1"),
            ArgSpec {
                choices: &["yes", "no"],
                ..ArgSpec::new("turn", ArgKind::Switch, "", "Also allow the turn's later requests")
            },
        ],
        build: |mut values| Command::Answer {
            approval: values.remove("approval").map(Into::into),
            decision: match values.get("choice").and_then(|number| number.parse().ok()) {
                Some(number) => ApprovalDecision::Choose(number),
                None if values.get("turn").is_some_and(|value| value == "yes") => ApprovalDecision::AllowTurn,
                None => ApprovalDecision::Allow,
            },
        },
    },
    CommandSpec {
        path: &["acp", "deny"],
        summary: "Deny the agent's request",
        fields: &[APPROVAL, ArgSpec::new("reason", ArgKind::Rest, "reason", "What to tell the agent")],
        build: build_deny_command,
    },
    CommandSpec {
        path: &["acp", "answer"],
        summary: "Answer the agent's question with free text",
        fields: &[
            ArgSpec { required: true, ..ArgSpec::new("text", ArgKind::Rest, "text", "Your answer") },
            ArgSpec::new("approval", ArgKind::Flag, "REQUEST", "The request id"),
        ],
        build: |mut values| Command::Answer {
            approval: values.remove("approval").map(Into::into),
            decision: ApprovalDecision::Text(values.remove("text").unwrap_or_default()),
        },
    },
    CommandSpec {
        path: &["acp", "queue"],
        summary: "List the queued prompts, or drop one or all",
        fields: &[
            ArgSpec {
                choices: &["drop", "clear"],
                ..ArgSpec::new("action", ArgKind::Word, "", "drop removes one prompt; clear removes all")
            },
            ArgSpec::new("number", ArgKind::Number, "number", "The queue position to drop, starting at 1"),
        ],
        build: |values| {
            let number = values.get("number").and_then(|number| number.parse().ok());
            Command::Queue(values.get("action").map(|action| match action.as_str() {
                "clear" => QueueRemoval::All,
                _ => QueueRemoval::One(number),
            }))
        },
    },
    CommandSpec {
        path: &["acp", "diff"],
        summary: "Show what the last turn, the session or the branch changed",
        fields: &[
            ArgSpec {
                choices: &["turn", "session", "base"],
                is_skippable: true,
                ..ArgSpec::new(
                    "scope",
                    ArgKind::Word,
                    "",
                    "Since the last turn (default), the spawn, or the branch's base",
                )
            },
            ArgSpec::new("path", ArgKind::Word, "path", "Only this file or directory; implies base"),
            ArgSpec { kind: ArgKind::Flag, placeholder: "SESSION", ..SESSION },
            RUN,
        ],
        build: |mut values| Command::Diff {
            scope: match values.remove("scope").as_deref() {
                Some("session") => Scope::Session,
                Some("base") => Scope::Base,
                None if values.contains_key("path") && !values.contains_key("run") => Scope::Base,
                _ => Scope::Turn,
            },
            session: values.remove("session"),
            path: values.remove("path"),
            run: values.remove("run").map(Into::into),
        },
    },
    CommandSpec {
        path: &["acp", "check"],
        summary: "Run the project's check command",
        fields: &[],
        build: |_| Command::Check,
    },
    CommandSpec {
        path: &["acp", "review"],
        summary: "Have a second agent review the changes, read-only",
        fields: &[
            ArgSpec {
                suggest: true,
                ..ArgSpec::new(
                    "agent",
                    ArgKind::Word,
                    "agent|apply|stop",
                    "The reviewer; or apply its findings, or stop it",
                )
            },
            SESSION_FLAG,
            DELEGATION_ID,
            ArgSpec::new("instructions", ArgKind::Rest, "instructions", "What the reviewer should look at"),
        ],
        build: |mut values| {
            let command = DelegationCommand::parse_review(values.remove("agent"), values.remove("instructions"));
            build_delegate_command(command, values)
        },
    },
    CommandSpec {
        path: &["acp", "race"],
        summary: "Give one prompt to several agents, and keep one result",
        fields: &[
            ArgSpec::new(
                "agents",
                ArgKind::Word,
                "a,b|keep|stop|discard",
                "Such as claude,codex; omit it to show the results",
            ),
            ArgSpec {
                suggest: true,
                ..ArgSpec::new("project", ArgKind::Flag, "NAME", "The project, outside a session's thread")
            },
            SESSION_FLAG,
            DELEGATION_ID,
            ArgSpec::new("prompt", ArgKind::Rest, "prompt", "The prompt; after keep, the agent or its row"),
        ],
        build: |mut values| {
            let command = DelegationCommand::parse_race(values.remove("agents"), values.remove("prompt"));
            build_delegate_command(command, values)
        },
    },
    CommandSpec {
        path: &["acp", "reopen"],
        summary: "Reopen a closed session, on its branch and with its context",
        fields: &[ArgSpec::new(
            "session",
            ArgKind::Word,
            "session",
            "Its key or label (default: this thread's last one)",
        )],
        build: |mut values| Command::Reopen { session: values.remove("session") },
    },
    CommandSpec {
        path: &["acp", "log"],
        summary: "Show a turn's tool calls and their output",
        fields: &[
            ArgSpec { choices: &["all"], ..ArgSpec::new("scope", ArgKind::Word, "", "Show every turn") },
            ArgSpec::new("turn", ArgKind::Number, "turn", "The turn's number (default: the last with a tool call)"),
            ArgSpec { is_number: true, ..ArgSpec::new("call", ArgKind::Flag, "N", "Show this call in full") },
            ArgSpec { kind: ArgKind::Flag, placeholder: "SESSION", ..SESSION },
        ],
        build: |mut values| {
            let scope = match values.get("turn").and_then(|number| number.parse().ok()) {
                Some(number) => LogScope::Turn(number),
                None if values.contains_key("scope") => LogScope::AllTurns,
                None => LogScope::LatestTurn,
            };
            let call = values.get("call").and_then(|number| number.parse().ok());
            Command::Log(LogQuery { session: values.remove("session"), scope, call })
        },
    },
    CommandSpec {
        path: &["acp", "undo"],
        summary: "Revert the last turn's file changes; repeat to redo",
        fields: &[RUN],
        build: |mut values| Command::Undo { run: values.remove("run").map(Into::into) },
    },
    CommandSpec {
        path: &["acp", "agent"],
        summary: "Switch to another agent, with the same files and conversation",
        fields: &[
            ArgSpec {
                required: true,
                suggest: true,
                ..ArgSpec::new("agent", ArgKind::Word, "agent", "The agent that takes over")
            },
            SESSION_FLAG,
        ],
        build: |mut values| Command::History {
            session: values.remove("session"),
            command: HistoryCommand::SwitchAgent(values.remove("agent").unwrap_or_default()),
        },
    },
    CommandSpec {
        path: &["acp", "turns"],
        summary: "List the latest turns, with their numbers",
        fields: &[SESSION],
        build: |mut values| Command::History { session: values.remove("session"), command: HistoryCommand::ListTurns },
    },
    CommandSpec {
        path: &["acp", "rewind"],
        summary: "Take the files and the conversation back to the end of a turn",
        fields: &[
            ArgSpec::new("turn", ArgKind::Number, "turn", "The last turn to keep; omit it to list the turns"),
            ArgSpec {
                choices: &["yes", "no"],
                ..ArgSpec::new("keep-files", ArgKind::Switch, "", "Rewind only the conversation")
            },
            SESSION_FLAG,
        ],
        build: |mut values| {
            let keep_files = values.get("keep-files").is_some_and(|value| value == "yes");
            let command = match values.get("turn").and_then(|number| number.parse().ok()) {
                Some(turn) => HistoryCommand::Rewind(RewindCommand { turn, keep_files }),
                None => HistoryCommand::ListTurns,
            };
            Command::History { session: values.remove("session"), command }
        },
    },
    CommandSpec {
        path: &["acp", "fork"],
        summary: "Continue from a turn in a new thread and worktree",
        fields: &[
            ArgSpec::new("turn", ArgKind::Number, "turn", "The last turn that the fork gets (default: the latest)"),
            ArgSpec { suggest: true, ..ArgSpec::new("agent", ArgKind::Flag, "AGENT", "The fork's agent") },
            SESSION_FLAG,
            ArgSpec::new("prompt", ArgKind::Rest, "prompt", "The fork's first prompt"),
        ],
        build: |mut values| Command::History {
            session: values.remove("session"),
            command: HistoryCommand::Fork(ForkCommand {
                turn: values.get("turn").and_then(|number| number.parse().ok()),
                agent: values.remove("agent"),
                prompt: values.remove("prompt"),
            }),
        },
    },
    CommandSpec {
        path: &["acp", "pr"],
        summary: "Open, watch or merge the session's pull request",
        fields: &[
            ArgSpec {
                choices: &PullRequestAction::NAMES,
                ..ArgSpec::new("action", ArgKind::Word, "", "open (default) commits, pushes and opens a draft")
            },
            SESSION_FLAG,
            ArgSpec::new("text", ArgKind::Rest, "title|on|off", "The title to open it with; on or off for watch"),
        ],
        build: |values| {
            build_pull_request_command(PullRequestAction::from_name(values.get("action").map(String::as_str)), values)
        },
    },
    CommandSpec {
        path: &["acp", "push"],
        summary: "Commit the session's changes and push its branch",
        fields: &[SESSION_FLAG, ArgSpec::new("text", ArgKind::Rest, "subject", "The commit's subject")],
        build: |values| build_pull_request_command(PullRequestAction::Push, values),
    },
    CommandSpec {
        path: &["acp", "model"],
        summary: "Set the model",
        fields: &[VALUE],
        build: |values| build_setting_command(MODEL, values),
    },
    CommandSpec {
        path: &["acp", "set-mode"],
        summary: "Set the agent's mode",
        fields: &[VALUE],
        build: |values| build_setting_command(MODE, values),
    },
    CommandSpec {
        path: &["acp", "set"],
        summary: "Set any other agent option",
        fields: &[
            ArgSpec {
                max_chars: Some(MAX_LABEL_CHARS),
                ..ArgSpec::new("option", ArgKind::Word, "option", "The option name; omit it to list the options")
            },
            VALUE,
        ],
        build: |mut values| {
            Command::SetOption(OptionChange::Setting { key: values.remove("option"), value: values.remove("value") })
        },
    },
    CommandSpec {
        path: &["acp", "permissions"],
        summary: "Set how the agent's permission requests are handled",
        fields: &[ArgSpec {
            choices: PERMISSION_RULES,
            ..ArgSpec::new("rule", ArgKind::Word, "", "The rule; omit it to show the current one")
        }],
        build: |values| {
            Command::SetOption(OptionChange::Permissions(
                values.get("rule").and_then(|name| Permissions::from_name(name)),
            ))
        },
    },
    CommandSpec {
        path: &["acp", "hosts"],
        summary: "List the hosts that are always allowed, or revoke one",
        fields: &[
            ArgSpec { choices: &["revoke"], ..ArgSpec::new("action", ArgKind::Word, "", "Omit it to list the hosts") },
            ArgSpec::new("host", ArgKind::Word, "host", "The host to revoke"),
            ArgSpec::new("project", ArgKind::Flag, "NAME", "Revoke it only in this project"),
        ],
        build: |mut values| {
            let (host, project) = (values.remove("host").unwrap_or_default(), values.remove("project"));
            Command::Hosts(values.get("action").map_or(HostsCommand::List, |_| HostsCommand::Revoke { host, project }))
        },
    },
    CommandSpec {
        path: &["acp", "owners"],
        summary: "List, add or remove this session's co-owners",
        fields: &[ArgSpec { choices: &["add", "remove"], ..MEMBER_ACTION }, USER],
        build: |values| Command::Owners(build_member_command(values)),
    },
    CommandSpec {
        path: &["acp", "users"],
        summary: "List, allow or remove users who are not in the config",
        fields: &[ArgSpec { choices: &["allow", "remove"], ..MEMBER_ACTION }, USER],
        build: |values| Command::Users(build_member_command(values)),
    },
    CommandSpec {
        path: &["acp", "cwd"],
        summary: "Change the working directory",
        fields: &[ArgSpec { kind: ArgKind::Word, required: true, ..CWD }],
        build: |mut values| Command::SetOption(OptionChange::Cwd(values.remove("cwd").unwrap_or_default())),
    },
    CommandSpec {
        path: &["acp", "timeout"],
        summary: "Limit how long a turn may take",
        fields: &[DURATION],
        build: |values| build_timeout_command(TimeoutKind::Turn, &values),
    },
    CommandSpec {
        path: &["acp", "reset-options"],
        summary: "Reset the model, mode, options, permissions, directory and timeout",
        fields: &[],
        build: |_| Command::SetOption(OptionChange::Reset),
    },
    CommandSpec {
        path: &["acp", "commands"],
        summary: "List the agent's own commands",
        fields: &[],
        build: |_| Command::AgentCommands,
    },
    CommandSpec {
        path: &["acp", "resume"],
        summary: "List the agent's earlier sessions, or resume one",
        fields: &[ArgSpec {
            max_chars: Some(MAX_VALUE_CHARS),
            ..ArgSpec::new("id", ArgKind::Word, "id", "The agent's session id; omit it to list the sessions")
        }],
        build: |mut values| Command::Resume(values.remove("id")),
    },
    CommandSpec {
        path: &["acp", "schedule"],
        summary: "Schedule a prompt; without arguments, list the schedules",
        fields: &[
            ArgSpec::new(
                "when",
                ArgKind::Word,
                "when|pause|resume|delete",
                "A time such as 2h, 17:30 or 0 9 * * 1-5; or pause, resume, delete",
            ),
            ArgSpec {
                aliases: &["tz"],
                ..ArgSpec::new("zone", ArgKind::Flag, "ZONE", "A time zone such as Europe/Berlin (default: UTC)")
            },
            ArgSpec {
                choices: &["here", "new"],
                ..ArgSpec::new("thread", ArgKind::Flag, "", "Run in this thread, or in a new thread each time")
            },
            ArgSpec { suggest: true, ..ArgSpec::new("agent", ArgKind::Flag, "AGENT", "The agent for new threads") },
            ArgSpec::new("prompt", ArgKind::Rest, "prompt|id", "The prompt, or the id of the schedule to change"),
        ],
        build: build_schedule_command,
    },
    CommandSpec {
        path: &["acp", "login"],
        summary: "Renew an agent's login (admins, in a direct message)",
        fields: &[
            ArgSpec {
                suggest: true,
                ..ArgSpec::new("agent", ArgKind::Word, "agent", "The agent (default: the configured agent)")
            },
            ArgSpec::new("method", ArgKind::Flag, "ID", "One of the agent's login methods"),
            ArgSpec::new("code", ArgKind::Rest, "code", "The code that the login page showed"),
        ],
        build: |mut values| {
            let [agent, method, code] = ["agent", "method", "code"].map(|name| values.remove(name));
            Command::Login(LoginCommand { agent, method, code })
        },
    },
    CommandSpec { path: &["acp", "doctor"], summary: "Run diagnostics", fields: &[], build: |_| Command::Doctor },
    CommandSpec { path: &["acp", "sessions"], summary: "List the sessions", fields: &[], build: |_| Command::Sessions },
    CommandSpec {
        path: &["acp", "search"],
        summary: "Find sessions by their prompts, answers and tool calls",
        fields: &[ArgSpec { required: true, ..ArgSpec::new("text", ArgKind::Rest, "text", "The words to find") }],
        build: |mut values| Command::Search(values.remove("text").unwrap_or_default()),
    },
    CommandSpec {
        path: &["acp", "wait"],
        summary: "Continue a held queue once the usage limit resets",
        fields: &[
            SESSION_FLAG,
            ArgSpec {
                is_duration: true,
                ..ArgSpec::new("time", ArgKind::Rest, "time", "How long to wait, such as 2h (default: until the reset)")
            },
        ],
        build: |mut values| Command::Hold {
            session: values.remove("session"),
            // The only value that is not a duration is `off`.
            command: HoldCommand::parse_wait(values.get("time").map(String::as_str)).unwrap_or(HoldCommand::Retry),
        },
    },
    CommandSpec {
        path: &["acp", "retry"],
        summary: "Continue a held queue now",
        fields: &[SESSION],
        build: |mut values| Command::Hold { session: values.remove("session"), command: HoldCommand::Retry },
    },
    CommandSpec {
        path: &["acp", "rename"],
        summary: "Set the title of a session and its thread",
        fields: &[
            ArgSpec { kind: ArgKind::Flag, placeholder: "SESSION", ..SESSION },
            ArgSpec { required: true, ..ArgSpec::new("title", ArgKind::Rest, "title", "The new title") },
        ],
        build: |mut values| Command::Rename {
            session: values.remove("session"),
            title: values.remove("title").unwrap_or_default(),
        },
    },
    CommandSpec {
        path: &["acp", "usage"],
        summary: "Show tokens, cost and budgets",
        fields: &[
            ArgSpec::new("period", ArgKind::Rest, "period", "today, week, month (default), all, 30d or 2026-03"),
            ArgSpec {
                choices: &["user", "project", "agent", "day"],
                ..ArgSpec::new("by", ArgKind::Flag, "", "How to group the report")
            },
        ],
        build: |values| Command::Usage(Vec::from_iter(values.into_values()).join(" ")),
    },
    CommandSpec {
        path: &["acp", "status"],
        summary: "Show what a session is doing",
        fields: &[SESSION],
        build: |mut values| Command::Status { session: values.remove("session") },
    },
    CommandSpec { path: &["acp", "help"], summary: "List the commands", fields: &[], build: |_| Command::Help },
    CommandSpec {
        path: &["focus"],
        summary: "Bind this thread to a session, or to a new one for an agent",
        fields: &[ArgSpec {
            suggest: true,
            aliases: &["session", "agent"],
            ..ArgSpec::new("target", ArgKind::Word, "session|agent", "A session, or an agent to start")
        }],
        build: |mut values| Command::Focus { target: values.remove("target") },
    },
    CommandSpec {
        path: &["unfocus"],
        summary: "Unbind this thread and keep its session",
        fields: &[],
        build: |_| Command::Unfocus,
    },
    CommandSpec {
        path: &["new"],
        summary: "Clear the agent's context and start fresh in this thread",
        fields: &[],
        build: |_| Command::New,
    },
    CommandSpec { path: &["reset"], summary: "The same as /new", fields: &[], build: |_| Command::New },
    CommandSpec {
        path: &["session", "idle"],
        summary: "Close the session after this thread is idle for this long",
        fields: &[DURATION],
        build: |values| build_timeout_command(TimeoutKind::Idle, &values),
    },
    CommandSpec {
        path: &["session", "max-age"],
        summary: "Close the session this long after it was bound to this thread",
        fields: &[DURATION],
        build: |values| build_timeout_command(TimeoutKind::MaxAge, &values),
    },
    CommandSpec {
        path: &["session", "ttl"],
        summary: "Close the session after it is idle for this long, in any thread or none",
        fields: &[DURATION],
        build: |values| build_timeout_command(TimeoutKind::Ttl, &values),
    },
];

fn build_member_command(mut values: Values) -> MemberCommand {
    let user = UserArgument { id: values.remove("user").unwrap_or_default(), name: String::new() };
    match values.get("action").map(String::as_str) {
        None => MemberCommand::List,
        Some("remove") => MemberCommand::Remove(user),
        Some(_) => MemberCommand::Add(user),
    }
}

fn build_timeout_command(clock: TimeoutKind, values: &Values) -> Command {
    Command::SetOption(OptionChange::Timeout(clock, values.get(DURATION.name).and_then(|input| parse_duration(input))))
}

fn build_pull_request_command(action: PullRequestAction, mut values: Values) -> Command {
    let command = PullRequestCommand { action, text: values.remove("text") };
    Command::PullRequest { session: values.remove("session"), command }
}

fn build_setting_command(key: &str, mut values: Values) -> Command {
    Command::SetOption(OptionChange::Setting { key: Some(key.into()), value: values.remove(VALUE.name) })
}

/// Validates a label that did not come through the parser.
pub fn validate_label(label: &str) -> Result<(), UserError> {
    let is_valid = (1..=MAX_LABEL_CHARS).contains(&label.trim().chars().count()) && !label.contains(char::is_control);
    let cause = format!("Invalid label: expected one line of 1 to {MAX_LABEL_CHARS} characters.");
    if is_valid { Ok(()) } else { Err(UserError::new(Code::InvalidCommand, cause, "Choose another label.")) }
}

fn build_schedule_command(mut values: Values) -> Command {
    let (when, rest) = (values.remove("when").unwrap_or_default(), values.remove("prompt").unwrap_or_default());
    Command::Schedule(match when.to_lowercase().as_str() {
        "" | "list" if rest.is_empty() && values.is_empty() => ScheduleCommand::List,
        "pause" => ScheduleCommand::Change(rest.into(), Change::Pause),
        "resume" => ScheduleCommand::Change(rest.into(), Change::Resume),
        "delete" => ScheduleCommand::Change(rest.into(), Change::Delete),
        _ => ScheduleCommand::Add(NewSchedule {
            when,
            zone: values.remove("zone"),
            new_thread: values.remove("thread").map(|value| value == "new"),
            agent: values.remove("agent"),
            prompt: rest,
        }),
    })
}

/// The first word starts the reason, unless it has the form of an approval's id.
/// An id is `<session>.<number>`. No review or race has the number 0.
fn build_delegate_command(command: DelegationCommand, mut values: Values) -> Command {
    let id = values.remove("id");
    let (session, number) = id.as_deref().map(|id| id.rsplit_once('.').unwrap_or((id, ""))).unzip();
    Command::Delegate {
        session: values.remove("session").or(session.map(str::to_owned)),
        number: number.map(|number| number.parse().unwrap_or(0)),
        project: values.remove("project"),
        command,
    }
}

fn build_deny_command(mut values: Values) -> Command {
    let mut first_word = values.remove("approval");
    let is_id = |word: &mut String| word.rsplit_once(".q").is_some_and(|(_, number)| number.parse::<u64>().is_ok());
    let approval = first_word.take_if(is_id).map(Into::into);
    let reason = first_word.into_iter().chain(values.remove("reason")).collect::<Vec<_>>().join(" ");
    Command::Answer { approval, decision: ApprovalDecision::deny_with_reason(&reason) }
}

fn build_spawn_command(mut values: Values) -> Command {
    Command::Spawn(Spawn {
        agent: values.remove("agent").map(|agent| agent.to_lowercase()),
        mode: match values.remove("mode").as_deref() {
            Some("oneshot") => Mode::Oneshot,
            _ => Mode::Persistent,
        },
        thread: match values.remove("thread").as_deref() {
            Some("here") => ThreadMode::Here,
            Some("off") => ThreadMode::Off,
            _ => ThreadMode::Auto,
        },
        project: values.remove("project"),
        worktree: values.remove("worktree").map(|value| value == "yes"),
        base: values.remove("base"),
        branch: values.remove("branch"),
        start: StartPoint::default(),
        cwd: values.remove("cwd"),
        label: values.remove("label"),
        node: values.remove("node"),
        model: values.remove("model"),
        timeout: values.remove("timeout"),
        permissions: values.get("permissions").and_then(|name| Permissions::from_name(name)),
        pr: values.remove("pr"),
        issue: values.remove("issue"),
        prompt: values.remove("prompt"),
    })
}
