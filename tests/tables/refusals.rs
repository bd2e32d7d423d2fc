//! What cannot be read for certain gets an error with the line, the column and the cure.

use gemmnet::table::{Encoder, Format, Schema, Table};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::tables::{PENGUINS, assert_fails, assert_notice, fit, fit_with, lines};

#[test]
fn a_stray_word_among_numbers_is_named() {
    for word in ["about 3", "inf", "#DIV/0!", "3 kg", "\"1,5\"", "<5"] {
        let text = format!("x,y\n1.5,a\n2.5,b\n{word},a\n4,b\n");
        assert_fails(fit(&text), &["line 4, column `x`", word.trim_matches('"'), "`missing`"]);
    }
    assert_fails(fit("x,y\n1,1.5\n2,high\n3,2.5\n"), &["line 3, column `y`", "`task`"]);
}

#[test]
fn a_marker_that_outnumbers_the_numbers_is_still_a_stray_word() {
    let cell = |row: usize| if row.is_multiple_of(4) { row.to_string() } else { "-".to_owned() };
    let text = lines("x,y", 200, |row| format!("{},{}", cell(row), row % 2));
    assert_fails(fit(&text), &["line 3, column `x`", "`-`"]);
    assert_eq!(fit_with(&Schema::new("y").missing("-"), &text).unwrap().inputs(), 2);
}

#[test]
fn lines_are_counted_as_an_editor_shows_them() {
    let text = "Title\n\nx,n,y\n1,\"two\nlines\",a\n\n2,b,b\noops,\"two\nlines\",a";
    for line_end in ["\n", "\r\n", "\r"] {
        assert_fails(fit(&text.replace('\n', line_end)), &["line 8, column `x`"]);
    }
}

#[test]
fn an_ambiguous_mark_is_not_guessed() {
    for text in ["x;y\n7;a\n1.250;b\n", "x;y\n7;a\n1,250;b\n", "x,y\n7,a\n\"1,250\",b\n"] {
        assert_fails(fit(text), &["line 3, column `x`", "`decimal`"]);
        let table = Table::parse(text).unwrap();
        assert_fails(fit("x,y\n1,a\n2,b\n").unwrap().transform(&table), &["line 3", "`decimal`"]);
    }
    let settled_by_its_neighbour = fit("x;z;y\n750;0,5;a\n1.250;1;b\n").unwrap();
    assert!(settled_by_its_neighbour.report().to_string().contains("mean 1000.0000"));
    assert_notice(&settled_by_its_neighbour, &["`x`", "`1.250` is read as 1250", "`decimal`"]);
    for at_odds in ["x;z;y\n750;0,5;a\n1,250;1;b\n", "x;z;y\n750;0.5;a\n1.250;1;b\n"] {
        assert_fails(fit(at_odds), &["line 3, column `x`", "`decimal`"]);
    }
    assert!(fit("x,z,y\n750,0.5,a\n1.250,1,b\n").unwrap().report().notices().is_empty());
}

#[test]
fn rows_that_do_not_line_up_are_named() {
    let cases = [
        ("x,z,y\n1,2,a\n3,b\n4,5,a\n", "line 3 has 2 cells"),
        ("x,z,y,,\n1,2,a,,\n3,5,4,b,\n4,5,a,,\n", "line 3 has 4 cells"),
        ("x,y\n1,a\nx,y\n2,b\n", "line 3 repeats the header"),
        ("x,y\n1,a\n2,\"b\n3,a\n", "line 3: a quote"),
        ("x,y\n1,a\n2,\"b\n3,a\n4,\"b\"\n", "line 3: a quote"),
        (" \n,,\n", "empty"),
        ("", "empty"),
    ];
    for (text, problem) in cases {
        assert_fails(Table::parse(text), &[problem]);
    }
    assert_fails(Table::parse(b"x,y\n1,a\n2,caf\xe9\n"), &["line 3", "UTF-8"]);
}

#[test]
fn a_table_that_cannot_train_says_why() {
    let cases = [
        ("x,z\n1,2\n", "no column named `y`; there are: `x`, `z`"),
        ("5.1,a\n4.9,b\n", "`no_header`"),
        ("x,y\n", "no row"),
        ("x,y\n1,a\n2,a\n", "every training row has the class `a`"),
        ("x,y\n1,a\n1,b\n", "no column is left to predict from; `x`: has one value only"),
        ("x,x,y\n1,2,a\n3,4,b\n", "columns 1 and 2 are both named `x`"),
        ("x,y\n1e200,a\n-1e200,b\n", "too large"),
    ];
    for (text, problem) in cases {
        assert_fails(fit(text), &[problem]);
    }
    assert_fails(fit(&lines("x,y", 30, |row| format!("{},name {row}", row % 3))), &["`task`"]);
    assert_fails(fit_with(&Schema::new("y").drop("z"), "x,y\n1,a\n"), &["no column named `z`"]);
}

#[test]
fn settings_out_of_range_are_named() {
    assert_fails(Format::new().delimiter('§').parse("x"), &["delimiter"]);
    assert_fails(Format::new().decimal(';').parse("x"), &["decimal"]);
    let table = Table::parse("x,y\n1,a\n2,b\n").unwrap();
    assert_fails(table.split(f64::NAN, 0), &["between 0 and 1"]);
    assert_fails(table.split(0.2, 0), &["too few"]);
}

#[test]
fn one_column_cannot_stand_in_for_two() {
    let encoder = fit("x,X,y\n1,5,a\n2,3,b\n").unwrap();
    assert_fails(encoder.transform(&Table::parse("x\n1\n").unwrap()), &["a column each"]);
}

#[test]
fn damaged_text_gives_finite_inputs_or_an_error() {
    let clean: Vec<_> = PENGUINS.lines().step_by(20).collect();
    let pieces =
        ["\"", ",", ";", "\t", "\n", "\r", " ", ".", "-", "e9", "(", "€", "é", "\0", "Total"];
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut readable = 0;
    for _ in 0..1000 {
        let mut bytes = clean.join("\n").into_bytes();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..bytes.len() - 2);
            let piece = pieces[random.random_range(0..pieces.len())];
            bytes.splice(at..at + random.random_range(0..3), piece.bytes());
        }
        let inputs = Table::parse(bytes)
            .and_then(|table| Encoder::fit(&Schema::new("species"), &table)?.transform(&table));
        if let Ok(inputs) = inputs {
            assert!(inputs.iter().all(|input| input.is_finite()));
            readable += 1;
        }
    }
    assert!((50..950).contains(&readable), "{readable} of the damaged files were read");
}

#[test]
fn a_unit_may_be_left_off_unless_it_is_a_percent_sign() {
    let encoder = fit("w,p,y\n1 kg,10%,a\n3 kg,30%,b\n").unwrap();
    let transform = |text: &str| encoder.transform(&Table::parse(text)?);
    assert_eq!(transform("w,p\n3,10%\n").unwrap().as_slice().unwrap(), [-1.0, 1.0]);
    assert_fails(transform("w,p\n3,0.1\n"), &["line 2, column `p`", "in `%`"]);
    assert_fails(transform("w,p\n3 lb,10%\n"), &["line 2, column `w`", "in `kg`"]);
}
