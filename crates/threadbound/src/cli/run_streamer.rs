//! Streams one run to its end.

use threadbound_gateway::core::event::{Approval, ChoiceKind, Event, EventRecord};
use threadbound_gateway::core::id::{RunId, Seq};
use tokio::time::timeout;

use crate::cli::args::ApproveArgs;
use crate::cli::non_interactive::{self, LATE_TEXT_TIMEOUT};
use crate::cli::run_status::RunStatus;
use crate::client::{Client, EventStream};
use crate::terminal::exit::Exit;
use crate::terminal::{EventRenderer, Sink, TerminalOutput};

pub(crate) struct RunStreamer<'a> {
    pub client: &'a Client,
    pub output: &'a mut TerminalOutput,
    pub approve_args: ApproveArgs,
    /// Users in the thread can answer approvals, so none is denied automatically.
    pub in_thread: bool,
    pub json: bool,
}

impl RunStreamer<'_> {
    pub(crate) async fn stream_run(mut self, run: &RunId, after: Seq) -> Result<(), Exit> {
        let (mut events, mut status) = (EventStream::open(self.client, &run.session(), after), RunStatus::default());
        let mut view = EventRenderer::new(Sink::Stderr);
        let result = loop {
            self.output.flush().await?;
            let stored_event = events.next().await?;
            if stored_event.run.as_ref().is_some_and(|other| other != run) {
                continue;
            }
            self.render_event(&mut view, &stored_event);
            if let Some(result) = status.observe_event(&stored_event.event) {
                break result;
            }
            match stored_event.event {
                Event::ApprovalRequested { approval } if self.defers_to_thread(&approval) => {
                    view.print_approval(self.output, &approval);
                    view.print_status(self.output, "Waiting for an answer in the thread.");
                }
                Event::ApprovalRequested { approval } => {
                    non_interactive::resolve_approval(self.client, &view, self.output, &approval, self.approve_args)
                        .await?;
                }
                _ => {}
            }
        };
        while let Ok(Ok(late_event)) = timeout(LATE_TEXT_TIMEOUT, events.next()).await {
            if late_event.run.as_ref().is_some_and(|other| other != run) && late_event.event == Event::RunStarted {
                break;
            }
            if late_event.run.as_ref() == Some(run) {
                self.render_event(&mut view, &late_event);
                self.output.flush().await?;
            }
        }
        result
    }

    fn defers_to_thread(&self, approval: &Approval) -> bool {
        let allows_once = approval.choices.iter().any(|choice| choice.kind == ChoiceKind::AllowOnce);
        self.in_thread && !(self.approve_args.approve && allows_once && !approval.is_for_host())
    }

    fn render_event(&mut self, view: &mut EventRenderer, stored_event: &EventRecord) {
        if self.json {
            self.output.print_json(stored_event)
        } else {
            view.render_event(self.output, &stored_event.event)
        }
    }
}
