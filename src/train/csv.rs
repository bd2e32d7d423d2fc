//! A history as CSV.

use super::report::{Epoch, History};

const HEADER: &str = "epoch,steps,rows,loss,validation_loss,validation_accuracy,\
                      learning_rate,seconds,rows_per_second,gflops";

impl History {
    /// Returns the history as CSV, with a header and a line for each epoch. A cell that was not
    /// measured is empty.
    ///
    /// The columns are `epoch`, `steps`, `rows`, `loss`, `validation_loss`, `validation_accuracy`,
    /// `learning_rate`, `seconds`, `rows_per_second` and `gflops`. A run that measured it adds
    /// `gradient_norm`, and one of several [terms](super::LossTerm) adds `loss/NAME` and
    /// `validation_loss/NAME` for each.
    pub fn to_csv(&self) -> String {
        let has_norm = self.epochs().iter().any(|epoch| epoch.gradient_norm.is_some());
        let names = self.names_of_terms();
        let mut csv = HEADER.to_owned();
        if has_norm {
            csv += ",gradient_norm";
        }
        for name in &names {
            csv += &heading(&format!("loss/{name}"));
            csv += &heading(&format!("validation_loss/{name}"));
        }
        csv += "\n";
        for epoch in self.epochs() {
            csv += &usual_cells(epoch);
            if has_norm {
                csv += &cell(epoch.gradient_norm);
            }
            for &name in &names {
                let term = epoch.terms.iter().find(|term| term.name == name);
                csv += &cell(term.map(|term| term.loss));
                csv += &cell(term.and_then(|term| term.validation_loss));
            }
            csv += "\n";
        }
        csv
    }

    /// Lists the terms of the epochs that have several. Calls of `fit` may differ in theirs.
    fn names_of_terms(&self) -> Vec<&str> {
        let mut names = Vec::new();
        let of_several = self.epochs().iter().filter(|epoch| epoch.terms.len() > 1);
        for term in of_several.flat_map(|epoch| &epoch.terms) {
            if !names.contains(&term.name.as_str()) {
                names.push(&term.name);
            }
        }
        names
    }
}

fn usual_cells(epoch: &Epoch) -> String {
    let Epoch { epoch: number, steps, rows, loss, validation, learning_rate, seconds, .. } = epoch;
    let validation_loss = cell(validation.map(|validation| validation.loss));
    let accuracy = cell(validation.and_then(|validation| validation.accuracy));
    let speed = epoch.rows_per_second();
    let gflops = epoch.gflops();
    format!(
        "{number},{steps},{rows},{loss}{validation_loss}{accuracy},\
         {learning_rate},{seconds},{speed},{gflops}"
    )
}

/// Returns a cell with the comma before it.
fn cell(value: Option<f64>) -> String {
    value.map_or_else(|| ",".to_owned(), |value| format!(",{value}"))
}

/// Returns a column's name with the comma before it, in quotes if it needs them.
fn heading(name: &str) -> String {
    match name.contains([',', '"', '\n', '\r']) {
        true => format!(",\"{}\"", name.replace('"', "\"\"")),
        false => format!(",{name}"),
    }
}
