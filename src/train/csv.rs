//! A history as CSV.

use super::report::{Epoch, History};

const HEADER: &str = "epoch,steps,rows,loss,validation_loss,validation_accuracy,\
                      learning_rate,seconds,rows_per_second,gflops\n";

impl History {
    /// Returns the history as CSV, with a header and a line for each epoch. A cell that was not
    /// measured is empty.
    ///
    /// The columns are `epoch`, `steps`, `rows`, `loss`, `validation_loss`, `validation_accuracy`,
    /// `learning_rate`, `seconds`, `rows_per_second` and `gflops`.
    pub fn to_csv(&self) -> String {
        HEADER.to_owned() + &self.epochs().iter().map(line).collect::<String>()
    }
}

fn line(epoch: &Epoch) -> String {
    let Epoch { epoch: number, steps, rows, loss, validation, learning_rate, seconds, .. } = epoch;
    let cell = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
    let validation_loss = cell(validation.map(|validation| validation.loss));
    let accuracy = cell(validation.and_then(|validation| validation.accuracy));
    let speed = epoch.rows_per_second();
    let gflops = epoch.gflops();
    format!(
        "{number},{steps},{rows},{loss},{validation_loss},{accuracy},\
         {learning_rate},{seconds},{speed},{gflops}\n"
    )
}
