//! A progress bar for the epoch under way.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::report::{Control, Event, Step};
use super::trainer::Trainer;

const TEMPLATE: &str = "epoch {prefix} {wide_bar} {human_pos}/{human_len} rows, loss {msg}";

/// A step may take microseconds, far less than drawing does.
const REDRAW_AFTER: Duration = Duration::from_millis(50);

impl Trainer<'_> {
    /// Shows each epoch's progress on standard error, if that is a terminal. The bar is wiped before
    /// [`on_epoch`](Self::on_epoch) callbacks run, so they can print. It needs the feature `progress`.
    pub fn progress_bar(self) -> Self {
        let mut display = Display { prints: true, bar: None, drawn: Instant::now() };
        self.watched_by(Box::new(move |event, _| {
            match event {
                Event::Start { prints, .. } => display.prints = *prints,
                Event::Step(step) if step.rows_done < step.rows_per_epoch => display.show(step),
                _ => display.wipe(),
            }
            Ok(Control::Continue)
        }))
    }
}

struct Display {
    prints: bool,
    bar: Option<ProgressBar>,
    drawn: Instant,
}

impl Display {
    fn show(&mut self, step: &Step) {
        if self.drawn.elapsed() < REDRAW_AFTER {
            return;
        }
        self.drawn = Instant::now();
        if !self.prints || ProgressDrawTarget::stderr().is_hidden() {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
            let bar = ProgressBar::new(step.rows_per_epoch as u64).with_style(style);
            bar.with_prefix(step.epoch.to_string()).with_position(step.rows_done as u64)
        });
        bar.set_message(format!("{:.4}", step.loss));
        bar.set_position(step.rows_done as u64);
    }

    fn wipe(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}
