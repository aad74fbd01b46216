//! Progress bars and messages, on standard error.

use std::io::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use leukos::Progress;

/// One bar, reused for each task. It is drawn only on a terminal.
pub struct Terminal {
    bar: ProgressBar,
    quiet: bool,
}

impl Terminal {
    pub fn new(quiet: bool) -> Self {
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        Self { bar: bar.with_finish(ProgressFinish::AndClear), quiet }
    }

    /// Takes the bar off the screen, before a result is printed.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// Prints even when quiet.
    pub fn report(&self, text: &str) {
        self.clear();
        let _ = writeln!(std::io::stderr(), "{text}");
    }
}

impl Progress for Terminal {
    fn begin(&self, task: &str, steps: u64) {
        let template =
            if steps == 0 { "{msg} {spinner}" } else { "{msg} {bar:30.cyan/dim} {percent:>3}%  {eta} left" };
        self.bar.set_style(
            ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_bar())
                .progress_chars("━╸─"),
        );
        self.bar.set_message(task.to_string());
        self.bar.set_length(steps);
        self.bar.reset();
        if !self.bar.is_hidden() {
            self.bar.enable_steady_tick(Duration::from_millis(120));
        }
    }

    fn advance(&self, steps: u64) {
        self.bar.inc(steps);
    }

    fn end(&self) {
        self.clear();
    }

    fn note(&self, text: &str) {
        if !self.quiet {
            let _ = self.bar.suspend(|| writeln!(std::io::stderr(), "{text}"));
        }
    }
}
