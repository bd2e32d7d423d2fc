//! These tests check how dates and times become inputs.

use std::f32::consts::TAU;

use approx::assert_abs_diff_eq;
use gemmnet::table::{Encoder, Format, Kind, Schema, Table};

use crate::tables::{assert_fails, assert_notice, column, fit, inputs_of, lines};

/// Returns an encoder of times that cover a year, every weekday and every hour.
fn timestamps() -> Encoder {
    let cell =
        |row: usize| format!("2023-{:02}-{:02} {:02}:00", row % 12 + 1, row % 28 + 1, row % 24);
    fit(&column(100, cell)).unwrap()
}

#[test]
fn a_time_becomes_a_trend_and_places_in_the_year_the_week_and_the_day() {
    let encoder = timestamps();
    assert_eq!(encoder.report().kind("x"), Some(Kind::Date));
    let names = encoder.input_names();
    assert_eq!(names[..4], ["x", "x in the year, sine", "x in the year, cosine", "x=Monday"]);
    // This was a Sunday, 91.25 days into the year.
    let inputs = inputs_of(&encoder, "2023-04-02 06:00").unwrap();
    let (sine, cosine) = (TAU * 91.25 / 365.0).sin_cos();
    assert_abs_diff_eq!(inputs[1..3], [sine, cosine], epsilon = 0.01);
    assert_abs_diff_eq!(inputs[3..], [0., 0., 0., 0., 0., 0., 1., 1., 0.], epsilon = 1e-6);

    let short = fit("x,y\n1969-12-31,a\n1970-01-02,b\n").unwrap();
    assert_eq!(inputs_of(&short, "1970-01-04").unwrap(), [3.0]);
}

#[test]
fn every_spelling_of_a_time_gives_the_same_inputs() {
    let encoder = timestamps();
    let spellings = [
        ("2023-03-25", "2023/3/25|20230325|25.03.2023|3/25/23|25 Mar 2023|25-MAR-23|45010"),
        ("2023-03-25", "March 25th, 2023|Saturday, 25 March 2023|20230325T000000|1679702400"),
        ("2023-03-01", "2023-03|03/2023|March 2023"),
        ("2023-03-25 18:00", "2023-03-25T18:00:00.000Z|3/25/2023 6:00 PM|25.03.2023 18.00.00"),
        ("2023-03-25 18:00", "2023-03-25 18:00:00+01:00|20230325180000|45010.75|20230325T1800"),
        ("2023-03-25 18:00", "Sat, 25 Mar 2023 18:00:00 GMT|Mar 25, 2023, 6:00:00 pm"),
    ];
    for (plain, others) in spellings {
        let expected = inputs_of(&encoder, plain).unwrap();
        assert!(expected[1] != 0.0, "{plain}");
        for other in others.split('|') {
            assert_eq!(inputs_of(&encoder, other).unwrap(), expected, "{other}");
        }
    }
}

#[test]
fn columns_of_times_are_told_from_what_looks_like_them() {
    let kind = |name: &str, cell: &dyn Fn(usize) -> String| {
        let text = column(96, |row| cell(row % 24)).replacen('x', name, 1);
        fit(&text).unwrap().report().kind(name).unwrap()
    };
    assert_eq!(kind("sold", &|n| format!("202102{:02}T000000", n + 1)), Kind::Date);
    assert_eq!(kind("sold", &|n| format!("202102{:02}", n + 1)), Kind::Date);
    assert_eq!(kind("hour", &|n| format!("{n:02}.00.00")), Kind::Date);
    assert_eq!(kind("hour", &|n| format!("{n}:30")), Kind::Date);
    assert_eq!(kind("timestamp", &|n| (1_700_000_000 + 5000 * n).to_string()), Kind::Date);
    assert_eq!(kind("salary", &|n| (45_000 + 7 * n).to_string()), Kind::Numeric);
    assert_eq!(kind("budget", &|n| (20_000_000 + 10_000 * n).to_string()), Kind::Numeric);
    assert_eq!(kind("version", &|n| format!("1.{}.{}", n / 6 + 1, n % 6)), Kind::Categorical);
    assert_eq!(kind("result", &|n| format!("{}:{}", n / 6, n % 6)), Kind::Categorical);
    assert_eq!(kind("open", &|n| format!("{n:02}:00-23:30")), Kind::Categorical);
}

#[test]
fn the_column_decides_between_day_first_and_month_first() {
    for (cells, first_of_february) in
        [(["01/02/2024", "25/02/2024"], "01/02/2024"), (["02/01/2024", "02/25/2024"], "02/01/2024")]
    {
        let encoder = fit(&column(10, |row| cells[row % 2].into())).unwrap();
        assert_eq!(encoder.report().notices(), [""; 0]);
        // A new file that does not show its order has that of the training file.
        assert_eq!(inputs_of(&encoder, first_of_february).unwrap()[0], -1.0);
        assert_eq!(inputs_of(&encoder, "2024-02-01").unwrap()[0], -1.0);
        let own_order = Table::parse("x\n1.2.2024\n25.2.2024\n").unwrap();
        assert_eq!(encoder.transform(&own_order).unwrap().column(0).to_vec(), [-1.0, 1.0]);
    }
}

#[test]
fn an_order_that_nothing_shows_is_never_chosen_silently() {
    let text = column(10, |row| ["01/02/2024", "03/02/2024"][row % 2].into());
    let guessed = fit(&text).unwrap();
    assert_notice(&guessed, &["`01/02/2024`", "day first", "`month_first`"]);
    assert_eq!(inputs_of(&guessed, "2024-02-03").unwrap()[0], 1.0);

    let table = Format::new().month_first().parse(text).unwrap();
    let told = Encoder::fit(&Schema::new("y"), &table).unwrap();
    assert_eq!(told.report().notices(), [""; 0]);
    assert_eq!(inputs_of(&told, "2024-03-02").unwrap()[0], 1.0);

    assert_fails(inputs_of(&timestamps(), "01/02/2023"), &["line 2", "`day_first`"]);
    assert_fails(fit("x,y\n25/01/2024,a\n01/25/2024,b\n"), &["line 3", "other way round"]);
    assert_notice(&fit("x,y\n21-03-15,a\n21-03-16,b\n").unwrap(), &["2015-03-21", "four digits"]);
}

#[test]
fn text_among_dates_sets_no_input_and_gets_a_notice() {
    let text = lines("x,y", 28, |row| match row {
        4 => "2023-02-30,a".into(),
        _ => format!("2023-02-{:02},b", row + 1),
    });
    let encoder = fit(&text).unwrap();
    assert_notice(&encoder, &["`2023-02-30`", "line 6"]);
    assert_eq!(inputs_of(&encoder, "soon").unwrap(), [0.0; 8]);
}
