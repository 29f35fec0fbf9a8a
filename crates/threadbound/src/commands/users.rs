//! `threadbound users`: the users whom an admin allowed.

use threadbound_gateway::api::wire::{UserList, UserRequest};
use threadbound_gateway::core::request::user_grants::format_user_grants;
use threadbound_gateway::core::view::RequestResult;

use crate::client::{Client, IdempotencyKey, build_url};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct UsersArgs {
    #[command(subcommand)]
    action: Option<UserAction>,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum UserAction {
    /// Allow a user to use a bot, and so to run code on this host
    Allow {
        /// ACCOUNT:USER_ID, such as discord:123456789
        user: String,
    },
    /// Remove a user whom an admin allowed
    Remove {
        /// ACCOUNT:USER_ID, such as discord:123456789
        user: String,
    },
}

pub(crate) async fn run_users(client: &Client, output: &mut TerminalOutput, args: UsersArgs) -> Result<(), Exit> {
    let text = match args.action {
        Some(UserAction::Allow { user }) => change_user(client, "allow", user).await?,
        Some(UserAction::Remove { user }) => change_user(client, "remove", user).await?,
        None => {
            let UserList { users } = client.get(build_url(&["users"], &[])).await?;
            if args.json {
                output.print_json(&users);
                return Ok(());
            }
            format_user_grants(&users)
        }
    };
    output.print_markdown(Sink::Stdout, Style::Plain, &text);
    Ok(())
}

async fn change_user(client: &Client, action: &str, user: String) -> Result<String, Exit> {
    Ok(client.post::<RequestResult>(&["users", action], &UserRequest { user }, IdempotencyKey::generate()).await?.text)
}
