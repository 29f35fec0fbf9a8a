//! `threadbound token`: scoped tokens for the API. A secret is made here and shown once; the gateway never holds it.

use std::time::SystemTime;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use threadbound_gateway::api::credential::Credential;
use threadbound_gateway::api::wire::{NewToken, Scope, TokenInfo};
use threadbound_gateway::core::time::{Timestamp, format_duration};
use threadbound_gateway::core::view::RequestResult;

use crate::client::{Client, EmptyBody, IdempotencyKey, build_url};
use crate::config::Settings;
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput, table};

#[derive(clap::Args)]
pub(crate) struct TokenArgs {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create a token and print it once
    Create {
        /// The token's name, such as `ci`
        name: String,
        /// The token's scopes, separated by commas
        #[arg(long, default_value = "read", value_delimiter = ',', ignore_case = true, value_parser = scope_parser())]
        scope: Vec<Scope>,
    },
    /// List the tokens, and the logins to the console
    List {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Revoke a token immediately. The name `console` revokes every console login
    Revoke { name: String },
}

pub(crate) async fn run_token(
    client: &Client,
    settings: Option<&Settings>,
    output: &mut TerminalOutput,
    args: TokenArgs,
) -> Result<(), Exit> {
    match args.command {
        Command::Create { name, scope: scopes } => {
            let Credential { secret, digest } = Credential::generate()?;
            let created: RequestResult =
                client.post(&["tokens"], &NewToken { name, scopes, digest }, IdempotencyKey::generate()).await?;
            output.print_line(Sink::Stdout, Style::Plain, &secret);
            output.print_markdown(Sink::Stderr, Style::Dim, &format!("{} It cannot be shown again.", created.text));
            if settings.is_some_and(|settings| settings.config.gateway.listen.is_none()) {
                output.print_markdown(Sink::Stderr, Style::Yellow, "To use the token over TCP, set `gateway.listen`.");
            }
        }
        Command::List { json } => {
            let tokens: Vec<TokenInfo> = client.get(build_url(&["tokens"], &[])).await?;
            if json { output.print_json(&tokens) } else { print_tokens(output, tokens) }
        }
        Command::Revoke { name } => {
            let revoked: RequestResult =
                client.post(&["tokens", &name, "revoke"], &EmptyBody {}, IdempotencyKey::generate()).await?;
            output.print_markdown(Sink::Stdout, Style::Plain, &revoked.text);
        }
    }
    Ok(())
}

fn print_tokens(output: &mut TerminalOutput, tokens: Vec<TokenInfo>) {
    if tokens.is_empty() {
        return output.print_markdown(
            Sink::Stdout,
            Style::Plain,
            "No tokens. Create one with `threadbound token create`.",
        );
    }
    let now = Timestamp::from(SystemTime::now());
    let row = |TokenInfo { name, scopes, created_at, expires_at }| {
        let scopes: Vec<_> = scopes.into_iter().map(Scope::as_str).collect();
        let expiry =
            expires_at.map_or("never".into(), |expiry_time| format!("in {}", format_duration(expiry_time.since(now))));
        [name, scopes.join(","), format!("{} ago", format_duration(now.since(created_at))), expiry]
    };
    table::print_table(output, ["NAME", "SCOPES", "CREATED", "EXPIRES"], tokens.into_iter().map(row));
}

fn scope_parser() -> impl TypedValueParser<Value = Scope> {
    let find_scope = |name: String| Scope::ALL.into_iter().find(|scope| scope.as_str().eq_ignore_ascii_case(&name));
    PossibleValuesParser::new(Scope::ALL.map(Scope::as_str))
        .try_map(move |name| find_scope(name).ok_or("unknown scope"))
}
