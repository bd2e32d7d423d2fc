//! These tests check which rows are held out.

use gemmnet::table::Table;

use crate::tables::{assert_fails, fit, lines};

/// Returns the whole numbers in a table's column `row`.
fn rows(table: &Table) -> Vec<usize> {
    let unscaled = fit("row,y\n-1,a\n1,b\n").unwrap();
    unscaled.transform(table).unwrap().iter().map(|&row| row as usize).collect()
}

#[test]
fn each_row_is_held_out_in_exactly_one_fold() {
    let whole = Table::parse(lines("row,y", 30, |row| format!("{row},a"))).unwrap();
    let (table, _) = whole.split(0.2, 0).unwrap();
    let folds = |seed| {
        table.folds(5, seed).unwrap().map(|(_, held_out)| rows(&held_out)).collect::<Vec<_>>()
    };
    let mut all = folds(1).concat();
    all.sort_unstable();
    assert_eq!(all, rows(&table));
    assert_eq!(folds(1), folds(1));
    assert_ne!(folds(1), folds(2));
    for (train, held_out) in table.folds(5, 1).unwrap() {
        assert!(matches!((train.rows(), held_out.rows()), (19, 5) | (20, 4)));
        assert!(rows(&train).iter().all(|row| !rows(&held_out).contains(row)));
    }
    for count in [1, 25] {
        assert_fails(table.folds(count, 0).map(drop), &["folds", "24 rows"]);
    }
}

#[test]
fn a_split_by_time_holds_out_the_latest_rows_and_keeps_a_day_together() {
    let dates = ["13/01/2024", "02/03/2024", "", "03/02/2024", "02/03/2024", "31/12/2023"];
    let text = lines("row,date,year", 6, |row| format!("{row},{},{}", dates[row], 2024 - row));
    let table = Table::parse(text).unwrap();
    let (earlier, later) = table.split_by_time("Date", 0.2).unwrap();
    assert_eq!((rows(&earlier), rows(&later)), (vec![0, 2, 3, 5], vec![1, 4]));
    assert!(earlier.notices()[0].contains("no time in 1 row"));
    assert_eq!(rows(&table.split_by_time("year", 0.5).unwrap().1), [0, 1, 2]);
}

#[test]
fn a_split_by_time_needs_times() {
    let table = Table::parse("a,b,c\nred,01/02/2024,7\nblue,03/02/2024,7\n").unwrap();
    for (column, problem) in
        [("a", "too few dates"), ("b", "`day_first`"), ("c", "too few dates"), ("d", "no column")]
    {
        assert_fails(table.split_by_time(column, 0.5), &[problem]);
    }
}
