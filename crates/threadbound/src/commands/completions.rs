//! `threadbound completions`.

use clap_complete::Shell;

use crate::terminal::TerminalOutput;
use crate::terminal::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct CompletionsArgs {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(crate) async fn print_completions(
    mut cli: clap::Command,
    output: &mut TerminalOutput,
    args: CompletionsArgs,
) -> Result<(), Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, env!("CARGO_BIN_NAME"), &mut script);
    output.print_chunk(&String::from_utf8_lossy(&script));
    output.flush().await
}
