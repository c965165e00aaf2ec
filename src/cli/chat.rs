//! `toolgate chat` lets a model answer with a server's tools.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Error, Result};
use rustyline::config::Behavior;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use tokio::signal::ctrl_c;

use super::connect;
use super::setup::{Setup, usage};
use super::signals::INTERRUPTED;
use super::terminal::{note, print};
use crate::agent::{Agent, Answer, Step, ToolSource};
use crate::text::excerpt;

/// The arguments of `toolgate chat`.
#[derive(clap::Args)]
pub struct Args {
    /// What to ask. Without it, a conversation starts, which `quit` ends
    pub(super) prompt: Vec<String>,
    /// The model [default: OPENAI_MODEL]
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    server: connect::Args,
}

/// Answers the prompt, or holds a conversation if there is none.
pub(super) async fn run(setup: Setup, args: Args) -> Result<ExitCode> {
    let agent = Agent::new(&setup.settings, args.model.as_deref()).map_err(usage)?;
    let source = tokio::select! {
        source = args.server.open(&setup) => source?,
        _ = ctrl_c() => return Ok(INTERRUPTED.into()),
    };
    let outcome = if args.prompt.is_empty() {
        converse(&agent, &source).await
    } else {
        answer_once(&agent, &source, &args.prompt.join(" ")).await
    };
    source.close().await;
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn answer_once(agent: &Agent, source: &ToolSource, prompt: &str) -> Result<()> {
    let answer = agent.turn(source, &mut Vec::new(), prompt, &show).await;
    print_answer(answer.map_err(Error::msg)?)
}

fn print_answer(answer: Answer) -> Result<()> {
    print(answer.text)?;
    answer.note.into_iter().for_each(note);
    Ok(())
}

fn show(step: Step) {
    match step {
        Step::Call {
            tool, arguments, ..
        } => note(format_args!(
            "→ {} {}",
            excerpt(tool, 100),
            excerpt(arguments, 200)
        )),
        Step::Result {
            tool,
            text,
            failed: true,
            ..
        } => note(format_args!(
            "✗ {}: {}",
            excerpt(tool, 100),
            excerpt(text, 200)
        )),
        Step::Result { .. } => {}
        Step::Note { text } | Step::Text { text } => note(text),
    }
}

async fn converse(agent: &Agent, source: &ToolSource) -> Result<()> {
    let mut editor = None;
    if std::io::stdin().is_terminal() {
        // The prompt goes to the terminal itself, so stdout holds only answers.
        let config = Config::builder()
            .behavior(Behavior::PreferTerm)
            .auto_add_history(true)
            .build();
        editor = Some(DefaultEditor::with_config(config)?);
        note(format_args!(
            "Talking to {}. Ctrl-C stops a turn, and quit ends the conversation.",
            agent.model.name
        ));
    }
    let mut conversation = Vec::new();
    loop {
        let is_typed = editor.is_some();
        // The editor moves to a thread that may block, and comes back with the line.
        let reading = tokio::task::spawn_blocking(move || (read_line(editor.as_mut()), editor));
        let (line, returned_editor) = tokio::select! {
            read = reading => read?,
            _ = ctrl_c(), if !is_typed => return Ok(()),
        };
        editor = returned_editor;
        let Some(line) = line? else { return Ok(()) };
        match line.trim_start_matches('\u{feff}').trim() {
            "" => {}
            word if word.eq_ignore_ascii_case("quit") || word.eq_ignore_ascii_case("exit") => {
                return Ok(());
            }
            prompt => tokio::select! {
                answer = agent.turn(source, &mut conversation, prompt, &show) => match answer {
                    Ok(answer) => print_answer(answer)?,
                    Err(why) => note(why),
                },
                _ = ctrl_c() => note("Stopped."),
            },
        }
    }
}

/// `None` at the end of the input.
fn read_line(editor: Option<&mut DefaultEditor>) -> Result<Option<String>> {
    let Some(editor) = editor else {
        return Ok(std::io::stdin().lines().next().transpose()?);
    };
    match editor.readline("> ") {
        Ok(line) => Ok(Some(line)),
        Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
        Err(ReadlineError::Eof) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
