//! A file as people save it reads like a clean one.

use gemmnet::ndarray::{Array2, array};
use gemmnet::table::{Encoder, Format, Schema, Table};

use crate::{assert_notice, fit};

const CLEAN: &str = "\
size,home town,price,y
1.5,Paris,1200,a
-2.25,Malmö,3400.5,b
4,Paris,NA,a
0.5,Malmö,800,b
";

fn inputs(table: &Table) -> Array2<f32> {
    Encoder::fit(&Schema::new("y"), table).unwrap().transform(table).unwrap()
}

fn each_line(change: impl Fn(&str) -> String) -> String {
    CLEAN.lines().map(|line| change(line) + "\n").collect()
}

fn quoted(separator: &str) -> String {
    each_line(|line| format!("\"{}\"", line.replace(',', &format!("\"{separator}\""))))
}

fn variants() -> Vec<(&'static str, String)> {
    let semicolons = CLEAN.replace(',', ";");
    let decimal_commas = semicolons.replace('.', ",");
    vec![
        ("tabs", CLEAN.replace(',', "\t")),
        ("bars", CLEAN.replace(',', "|")),
        ("byte-order mark", format!("\u{feff}{}", quoted(","))),
        ("CRLF", CLEAN.replace('\n', "\r\n")),
        ("CR", CLEAN.replace('\n', "\r")),
        ("no last line end", CLEAN.trim_end().to_owned()),
        ("spaces round cells", CLEAN.replace(',', " , ")),
        ("spaces round quotes", quoted(" , ")),
        ("quoted decimal commas", quoted(",").replace('.', ",")),
        ("thousands", CLEAN.replace("1200", "\"1,200\"").replace("3400.5", "\"3,400.5\"")),
        ("thousands points", decimal_commas.replace("1200", "1.200").replace("3400", "3.400")),
        (
            "currency",
            CLEAN.replace("1200", "$1200").replace("3400", "$3400").replace("800", "$800"),
        ),
        ("typographic minus", CLEAN.replace('-', "−")),
        ("header in capitals", CLEAN.replace("size,home town,price,y", "SIZE,Home_Town,Price ,Y")),
        ("empty rows", CLEAN.replace("a\n", "a\n\n,,,\n  \n")),
        ("empty last columns", each_line(|line| format!("{line},,"))),
        ("empty first column", each_line(|line| format!(",{line}"))),
        ("title", format!("Sales, by town\n\n{CLEAN}")),
        ("padded title", format!("Sales,,,\nExported,2024-01-31,,\n,,,\n{CLEAN}")),
        ("group names", format!("House,Place,,Result\n{CLEAN}")),
        ("Excel's hint", format!("sep=;\n{semicolons}")),
        ("totals", format!("{CLEAN}Total,,5400.5,\n")),
        ("separate accent", CLEAN.replacen('ö', "o\u{308}", 1)),
        ("another case", CLEAN.replacen("Paris", "paris", 1)),
        ("reversed", each_line(|line| line.rsplit(',').collect::<Vec<_>>().join(","))),
        ("semicolons", semicolons),
        ("decimal commas", decimal_commas),
    ]
}

#[test]
fn every_variant_trains_and_predicts_like_the_clean_file() {
    let (expected, encoder) = (inputs(&Table::parse(CLEAN).unwrap()), fit(CLEAN).unwrap());
    for (name, text) in variants() {
        let table = Table::parse(text).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(inputs(&table), expected, "{name}");
        // A unit that training never saw is refused.
        let transformed = encoder.transform(&table).ok();
        assert_eq!(transformed.as_ref(), (name != "currency").then_some(&expected), "{name}");
    }
}

#[test]
fn utf16_from_a_spreadsheet_reads_like_utf8() {
    let text = format!("\u{feff}{}", CLEAN.replace(',', "\t"));
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(inputs(&Table::parse(bytes).unwrap()), inputs(&Table::parse(CLEAN).unwrap()));
}

#[test]
fn lines_that_are_passed_over_get_a_notice() {
    let encoder = fit(&format!("Sales\n{CLEAN}Total,,5400.5,\n")).unwrap();
    assert_notice(&encoder, &["line 1", "Sales"]);
    assert_notice(&encoder, &["line 7", "totals"]);
}

#[test]
fn a_row_named_total_that_sums_nothing_is_data() {
    assert_eq!(Table::parse("firm,y\nShell,4\nEni,2\nTotal,3\n").unwrap().rows(), 3);
}

#[test]
fn options_settle_what_the_text_does_not() {
    let format = Format::new().delimiter(' ').decimal(',').skip_lines(2..=2);
    let table = format.parse("x    y\nkg   -\n1.000  a\n   3000 b \n").unwrap();
    assert_eq!(inputs(&table), array![[-1.0], [1.0]]);
}

#[test]
fn without_a_header_the_first_row_is_data() {
    for text in ["1,5;2,5;a\n3,5;4,5;b\n", "|a stray line\n1.5, 2.5, a\n3.5, 4.5, b\n\n"] {
        let table = Format::new().no_header().parse(text).unwrap();
        let encoder = Encoder::fit(&Schema::new("3"), &table).unwrap();
        assert_eq!(encoder.transform(&table).unwrap(), array![[-1.0, -1.0], [1.0, 1.0]], "{text}");
    }
}

#[test]
fn a_quoted_cell_may_hold_the_delimiter_quotes_and_line_ends() {
    let encoder = fit("x,y\n1, \"a, \"\"b\"\"\"\n2,\"c\r\nd\"\n3,5\" disk\n").unwrap();
    assert_eq!(encoder.classes().unwrap(), ["5\" disk", "a, \"b\"", "c\nd"]);
}
