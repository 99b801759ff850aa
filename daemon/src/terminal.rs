//! Results go to standard output. Errors, logs and progress bars go to standard error.

use std::io::{self, BufWriter, Write};
use std::panic;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing::Level;

const REDRAW_INTERVAL: Duration = Duration::from_millis(120);

/// Nobody reads standard output any more.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(crate) struct OutputClosed;

/// Writes results. Unlike `println!`, it does not panic when the output is closed or full.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        written => written.context("cannot write to standard output"),
    }
}

pub(crate) fn print_error(error: &anyhow::Error) {
    // If this fails, there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}")));
}

/// Tells a person something that is no result and no failure.
pub(crate) fn print_note(note: &str) {
    let _ = writeln!(io::stderr(), "note: {}", printable(note));
}

/// Escapes what a terminal would obey rather than show, for text that others wrote.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Sends events of this level and above to standard error.
pub(crate) fn start_logging(level: Level) {
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .init();
}

/// The host reads the log, and a panic's message may quote what was being worked on.
pub(crate) fn log_panics_without_messages() {
    panic::set_hook(Box::new(|panic| match panic.location() {
        Some(place) => tracing::error!("met a bug at {place}; report it"),
        None => tracing::error!("met a bug; report it"),
    }));
}

/// A bar of `steps` steps. It shows only on a terminal, and vanishes when dropped.
pub(crate) fn progress_bar(label: &'static str, steps: u64) -> ProgressBar {
    let template = "{spinner} {msg:10} {bar:40} {percent:>3}%  {elapsed}";
    animate(ProgressBar::new(steps), label, template)
}

/// Like [`progress_bar`], for work of unknown length.
pub(crate) fn spinner(label: &'static str) -> ProgressBar {
    let template = "{spinner} {msg}  {elapsed}";
    animate(ProgressBar::new_spinner(), label, template)
}

/// Like [`spinner`], with a count of the bytes so far.
pub(crate) fn transfer(label: &'static str) -> ProgressBar {
    let template = "{spinner} {msg}  {bytes}  {elapsed}";
    animate(ProgressBar::new_spinner(), label, template)
}

fn animate(bar: ProgressBar, label: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    let bar = bar
        .with_style(style)
        .with_message(label)
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(REDRAW_INTERVAL);
    }
    bar
}

/// Warnings of which a repeat is not logged, so that one fault does not fill the log.
#[derive(Default)]
pub(crate) struct Troubles(String);

impl Troubles {
    pub(crate) fn warn(&mut self, message: &str) {
        if self.0 != message {
            tracing::warn!("{}", printable(message));
            self.0 = message.into();
        }
    }

    /// The fault has passed, so it is news if it returns.
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn control_characters_are_escaped_and_others_are_kept() {
        assert_eq!(
            printable("\u{1b}[2J\r\u{9b}\u{202e} \"café\" 你好"),
            r#"\u{1b}[2J\r\u{9b}\u{202e} "café" 你好"#
        );
    }
}
