//! `threadbound transcript`.

use std::collections::HashMap;

use threadbound_gateway::core::event::Event;
use threadbound_gateway::core::id::Seq;

use crate::client::Client;
use crate::terminal::exit::Exit;
use crate::terminal::tool_details::ToolDetailPrinter;
use crate::terminal::{EventRenderer, Sink, Style, TerminalOutput};

pub(crate) async fn print_transcript(
    client: &Client,
    output: &mut TerminalOutput,
    session: &str,
    json: bool,
) -> Result<(), Exit> {
    // Use the key from here on: a label may move to another session between two pages.
    let key = client.get_summary(session).await?.key;
    let mut view = EventRenderer::new(Sink::Stdout);
    // A prompt is shown where its turn begins, not in the middle of the answer during which it was sent.
    let mut queued_prompts = HashMap::new();
    let mut tool_details = ToolDetailPrinter::default();
    let mut next = Some(Seq::default());
    while let Some(after) = next {
        let page = client.list_events(&key, after).await?;
        next = page.next;
        for stored_event in page.events {
            if json {
                output.print_json(&stored_event);
                continue;
            }
            match &stored_event.event {
                Event::Spawned { agent, cwd } => view.print_status(output, &format!("Session {key}: {agent} in {cwd}")),
                Event::RunQueued { text, requester } => {
                    queued_prompts.insert(stored_event.run, (stored_event.seq, requester.clone(), text.clone()));
                }
                Event::RunEdited { text } => {
                    _ = queued_prompts
                        .entry(stored_event.run)
                        .and_modify(|(.., prompt_text)| prompt_text.clone_from(text))
                }
                Event::OptionChanged { text, requester } => {
                    output.print_markdown(Sink::Stdout, Style::Dim, &format!("{text} ({requester})"))
                }
                Event::RunStarted | Event::RunEnded { .. } => {
                    if let Some((_, requester, text)) = queued_prompts.remove(&stored_event.run) {
                        output.print_line(Sink::Stdout, Style::Plain, "");
                        view.print_prompt(output, &requester, &text);
                    }
                }
                Event::ApprovalRequested { approval } => view.print_approval(output, approval),
                Event::Reset => view.print_status(output, "\nThe agent's context was cleared."),
                Event::Closed { .. } => view.print_status(output, "\nClosed."),
                _ => {}
            }
            if !tool_details.print_event(output, &stored_event.event) {
                view.render_event(output, &stored_event.event);
            }
        }
        output.flush().await?;
    }
    tool_details.print_unfinished(output);
    let mut queued_prompts: Vec<_> = queued_prompts.into_values().collect();
    queued_prompts.sort();
    for (_, requester, text) in queued_prompts {
        view.print_prompt(output, &format!("\n{requester}, queued"), &text);
    }
    Ok(())
}
