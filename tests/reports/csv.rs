use std::collections::BTreeMap;

use gemmnet::train::History;

use crate::{fit, trainer};

fn records(csv: &str) -> Vec<BTreeMap<&str, &str>> {
    let mut lines = csv.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let header = lines.next().unwrap();
    let lines = lines.inspect(|cells| assert_eq!(cells.len(), header.len()));
    lines.map(|cells| header.iter().copied().zip(cells).collect()).collect()
}

#[test]
fn every_number_reads_back_exactly() {
    let history = fit(&mut trainer(3).validation_split(0.2)).unwrap();
    let csv = history.to_csv();
    assert_eq!(records(&csv).len(), 3);
    for ((record, epoch), number) in records(&csv).iter().zip(history.epochs()).zip(1..) {
        let validation = epoch.validation.unwrap();
        for (column, value) in [
            ("epoch", f64::from(number)),
            ("steps", f64::from(4 * number)),
            ("rows", 32.0),
            ("loss", epoch.loss),
            ("validation_loss", validation.loss),
            ("validation_accuracy", validation.accuracy.unwrap()),
            ("learning_rate", 0.1),
            ("seconds", epoch.seconds),
            ("rows_per_second", epoch.rows_per_second()),
            ("gflops", epoch.gflops()),
        ] {
            assert_eq!(record[column].parse(), Ok(value), "{column}");
        }
    }
}

#[test]
fn what_was_not_measured_is_empty() {
    let csv = fit(&mut trainer(1)).unwrap().to_csv();
    let record = &records(&csv)[0];
    assert_eq!([record["validation_loss"], record["validation_accuracy"]], ["", ""]);
    assert!(records(&History::default().to_csv()).is_empty());
}
