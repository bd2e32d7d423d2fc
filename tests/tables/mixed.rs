//! These tests give the encoder columns that mix numbers with bounds, units, words and codes.

use approx::assert_abs_diff_eq;
use gemmnet::table::{Encoder, Kind, Schema, Table};

use crate::tables::{assert_fails, assert_notice, column, fit, inputs_of, lines, noise};

/// Returns 100 measurements, of which the first are replaced by these cells.
fn measurements(unit: &str, first: &[&str]) -> String {
    column(100, |row| {
        first.get(row).map_or(format!("{}{unit}", 20 + row * 37 % 61), |&cell| cell.into())
    })
}

#[test]
fn a_word_or_a_bound_among_a_few_numbers_is_a_category() {
    for level in ["3+", ">20", "<1", "rotary"] {
        for period in [5, 100] {
            let cell = |row: usize| {
                if row.is_multiple_of(period) { level.to_owned() } else { (row % 3).to_string() }
            };
            let encoder = fit(&column(100, cell)).unwrap();
            assert_eq!(encoder.input_names(), ["x=0", "x=1", "x=2", &format!("x={level}")]);
            assert_notice(&encoder, &["`x`", "categories"]);
        }
    }
}

#[test]
fn a_bound_among_measurements_is_read_as_its_number() {
    for (unit, bound, number) in [("", "<1", "1"), ("", "90+", "90"), (" mg", ">= 90 mg", "90 mg")]
    {
        let encoder = fit(&measurements(unit, &[bound])).unwrap();
        assert_notice(&encoder, &["`x`", bound, "line 2"]);
        let plain = fit(&measurements(unit, &[number])).unwrap();
        assert_eq!(inputs_of(&encoder, bound).unwrap(), inputs_of(&plain, number).unwrap());
    }
}

#[test]
fn a_slip_stays_an_error() {
    for slips in [&["12o"][..], &["1O5", "4..5"], &["12o", "3o"], &["rotary"], &["3 kg"]] {
        assert_fails(fit(&measurements("", slips)), &["line 2, column `x`", slips[0]]);
    }
    assert_fails(fit(&measurements(" kg", &["30 kgg"])), &["line 2", "in `kg`"]);
    let among_levels =
        column(100, |row| if row == 7 { "2q".into() } else { (row % 4).to_string() });
    assert_fails(fit(&among_levels), &["line 9", "`2q`"]);
}

#[test]
fn codes_of_which_some_are_all_digits_are_text() {
    let shapes: [fn(usize) -> String; 3] =
        [|code| format!("C{code}"), |code| format!("{code}A"), |code| format!("A/5 {code}")];
    for shape in shapes {
        let code = |row: usize| 22_000 + row % 50;
        let cell = |row| if row % 50 < 3 { shape(code(row)) } else { code(row).to_string() };
        assert_eq!(fit(&column(200, cell)).unwrap().inputs(), 50, "{}", shape(1));
    }
    let invoice = |row: usize| format!("{}{}", if row < 3 { "C" } else { "" }, 536_365 + row % 80);
    assert_eq!(fit(&column(200, invoice)).unwrap().inputs(), 83);
}

#[test]
fn a_bare_zero_fits_any_unit() {
    for unit in [" bhp", "%"] {
        let bare = fit(&measurements(unit, &["0"; 30])).unwrap();
        let with_unit = fit(&measurements(unit, &[&*format!("0{unit}"); 30])).unwrap();
        assert_eq!(bare.report().to_string(), with_unit.report().to_string());
    }
}

#[test]
fn each_of_two_units_has_a_scale_of_its_own() {
    let cell = |row: usize| format!("{} {}", row / 2, ["kg", "lb"][row % 2]);
    let encoder = fit(&column(42, cell)).unwrap();
    assert_notice(&encoder, &["`kg`", "`lb`"]);
    assert_eq!(
        encoder.input_names(),
        ["x in kg", "x in kg is missing", "x in lb", "x in lb is missing"]
    );
    // The numbers from 0 to 20 have mean 10 and variance 110 / 3.
    let z = 5.0 / (110.0_f32 / 3.0).sqrt();
    assert_abs_diff_eq!(inputs_of(&encoder, "15 kg").unwrap()[..], [z, 0., 0., 1.], epsilon = 1e-6);
    assert_abs_diff_eq!(inputs_of(&encoder, "15 lb").unwrap()[..], [0., 1., z, 0.], epsilon = 1e-6);
    assert_fails(inputs_of(&encoder, "15"), &["`15`"]);
    assert_notice(&fit(&measurements(" kg", &["70 lb"])).unwrap(), &["`kg`", "`lb`"]);
    let target = lines("x,y", 42, |row| format!("{},{}", noise(row), cell(row)));
    assert_fails(fit(&target), &["column `y`", "in `kg`"]);
}

#[test]
fn a_word_in_a_held_out_row_is_settled_before_training() {
    let levels = column(50, |row| if row == 0 { "rotary".into() } else { (row % 3).to_string() });
    let levels = Table::parse(levels).unwrap();
    let slip = Table::parse(measurements("", &["12o"])).unwrap();
    for (train, held_out) in levels.folds(5, 0).unwrap() {
        let encoder = Encoder::fit(&Schema::new("y"), &train).unwrap();
        assert_eq!(encoder.report().kind("x"), Some(Kind::Categorical));
        assert_eq!(encoder.transform(&held_out).unwrap().nrows(), 10);
    }
    for (train, _) in slip.folds(5, 0).unwrap() {
        assert_fails(Encoder::fit(&Schema::new("y"), &train), &["`12o`"]);
    }
}

#[test]
fn one_error_lists_every_column_that_needs_a_decision() {
    let text = lines("a,b,c,y", 40, |row| match row {
        3 => "1o,2.5,3.5,name 3".into(),
        9 => "1.5,2.5,unknown,name 9".into(),
        _ => format!("{0},{0},{0},name {row}", noise(row)),
    });
    assert_fails(
        fit(&text),
        &["3 columns", "line 5, column `a`", "line 11, column `c`", "column `y`"],
    );
    let encoder = fit("a,b,c,y\n1,2,3,p\n4,5,6,q\n").unwrap();
    assert_fails(encoder.transform(&Table::parse("b,d\n1,2\n").unwrap()), &["named `a`, `c`"]);
}
