//! Writes the simulator's traffic as TypeScript literals, so that a surplus field fails as a missing one does.

use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;
use threadbound_testkit::discord::{Route, Traffic};

/// JSON has a string enum's values and not its members, and combines the members of a bit field.
const PRELUDE: &str = "import type * as Discord from 'discord-api-types/v10';
type Json<T> = T extends string ? `${T}`
  : T extends object ? { [K in keyof T]: K extends `${string}flags` | 'intents' ? number : Json<T[K]> } : T;
";

/// Imports are resolved relative to the file, so the script is written under the packages' directory.
pub(crate) fn write_script(name: &str, text: &str) -> TempDir {
    let directory = TempDir::new_in(env::var("REAL_SDKS").expect("run this with `.ci/real sdks`")).unwrap();
    fs::write(directory.path().join(name), text).unwrap();
    directory
}

/// Returns the compiler's errors.
pub(crate) fn type_check(source: &str) -> String {
    let directory = write_script("traffic.mts", &format!("{PRELUDE}{source}"));
    let arguments = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "traffic.mts"];
    let output = Command::new("tsc").args(arguments).current_dir(&directory).output().unwrap();
    if output.status.success() {
        return String::new();
    }
    let errors = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let line_number = errors.split(['(', ',']).nth(1).and_then(|number| number.parse::<usize>().ok());
    let line = line_number.and_then(|number| source.lines().nth(number.checked_sub(PRELUDE.lines().count() + 1)?));
    format!("{errors}\nThe first of these lines is: {}", line.unwrap_or_default())
}

pub(crate) fn format_assertion(value: &Value, type_name: &str) -> String {
    format!("({value}) satisfies Json<Discord.{type_name}>;\n")
}

pub(crate) fn format_traffic(Traffic { exchanges, commands, events }: &Traffic) -> String {
    let mut source = String::new();
    for (call, response) in exchanges {
        let (stem, request_suffix, response_suffix) = get_type_names(call.route);
        let query = call.query.iter().map(|(name, value)| match name.as_str() {
            "limit" => (name, json!(value.parse::<u32>().unwrap())),
            _ => (name, json!(value)),
        });
        let request = if call.query.is_empty() { call.body.clone() } else { query.collect() };
        if !request.is_null() && request != json!({}) {
            source += &format_assertion(&request, &format!("REST{stem}{request_suffix}"));
        }
        match call.status {
            Some(200) => source += &format_assertion(response, &format!("REST{stem}{response_suffix}")),
            Some(204) => {}
            _ => source += &format_assertion(response, "RESTError"),
        }
    }
    source.extend(commands.iter().map(|command| format_assertion(command, "GatewaySendPayload")));
    // The package gives this event no data, which JSON cannot express.
    let events = events.iter().filter(|event| event["t"] != "RESUMED");
    source.extend(events.map(|event| format_assertion(event, "GatewayDispatchPayload")));
    source
}

/// Returns the common part of a route's type names, and the suffixes for its request and its response.
fn get_type_names(route: Route) -> (&'static str, &'static str, &'static str) {
    let stem = match route {
        Route::GatewayBot => "GetAPIGatewayBot",
        Route::CurrentUser => "GetAPICurrentUser",
        Route::CurrentApplication => "GetCurrentApplication",
        Route::CurrentGuilds => "GetAPICurrentUserGuilds",
        Route::OpenDm => "PostAPICurrentUserCreateDMChannel",
        Route::GetMember => "GetAPIGuildMember",
        Route::GuildRoles => "GetAPIGuildRoles",
        Route::ActiveThreads => "GetAPIGuildThreads",
        Route::ArchivedThreads => return ("GetAPIChannelThreadsArchived", "Query", "PublicResult"),
        Route::ArchivedPrivateThreads => return ("GetAPIChannelThreadsArchived", "Query", "PrivateResult"),
        Route::GetChannel => "GetAPIChannel",
        Route::EditChannel => "PatchAPIChannel",
        Route::DeleteChannel => "DeleteAPIChannel",
        Route::AddThreadMember => "PutAPIChannelThreadMembers",
        Route::ThreadFromMessage => "PostAPIChannelMessagesThreads",
        Route::Typing => "PostAPIChannelTyping",
        Route::History => "GetAPIChannelMessages",
        Route::CreateMessage => "PostAPIChannelMessage",
        Route::GetMessage => "GetAPIChannelMessage",
        Route::EditMessage => "PatchAPIChannelMessage",
        Route::DeleteMessage => "DeleteAPIChannelMessage",
        Route::React => "PutAPIChannelMessageReaction",
        Route::Unreact => "DeleteAPIChannelMessageOwnReaction",
        Route::GetCommands => "GetAPIApplicationCommands",
        Route::PutCommands => "PutAPIApplicationCommands",
        Route::Callback => "PostAPIInteractionCallback",
        Route::FollowUp => "PostAPIInteractionFollowup",
        Route::EditReply => "PatchAPIInteractionOriginalResponse",
        Route::DeleteReply => "DeleteAPIInteractionOriginalResponse",
        other => panic!("the adapter called {other:?}, whose types are not listed"),
    };
    (stem, if stem.starts_with("Get") { "Query" } else { "JSONBody" }, "Result")
}
