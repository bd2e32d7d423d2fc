//! Tells penguins apart by their measurements. `gemmnet table` does the same for any CSV file.

use gemmnet::table::{Schema, Table, TableModel};
use gemmnet::{Error, Result};

/// These are the Palmer penguins, by Horst, Hill and Gorman (CC0).
const PENGUINS: &str = include_str!("penguins.csv");

fn main() -> Result<()> {
    if std::env::args_os().len() > 1 {
        return Err(Error::other("this takes no arguments: `gemmnet table` reads your own file"));
    }
    let (train, held_out) = Table::parse(PENGUINS)?.split(0.2, 0)?;
    let model = TableModel::fit(&Schema::new("species"), &train, 0)?;
    println!("{}", model.encoder().report());
    for (column, importance) in model.importance(&held_out, 0)? {
        println!("shuffling {column} costs {:.1} points", 100.0 * importance);
    }
    println!("validation {}", model.evaluate(&held_out)?);
    Ok(())
}
