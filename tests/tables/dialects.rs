//! A file as people save it reads like a clean one.

use gemmnet::ndarray::{Array2, array};
use gemmnet::table::{Encoder, Format, Schema, Table};

use crate::tables::{assert_fails, assert_notice, fit, lines};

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
        ("spaces", quoted(" ")),
        ("runs of spaces", quoted("   ").replace('\n', "  \n ")),
        ("spaces and tabs", quoted(" \t ").replacen(" \t ", "\t\t", 5)),
        ("semicolons", semicolons),
        ("decimal commas", decimal_commas),
    ]
}

#[test]
fn every_variant_trains_and_predicts_like_the_clean_file() {
    let expected = inputs(&Table::parse(CLEAN).unwrap());
    let encoder = fit(CLEAN).unwrap();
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

#[test]
fn blanks_part_the_cells_with_or_without_a_header() {
    let files = [
        ("area  rooms zone\n  86      3 north\n 120      1 south\n", "area|rooms|zone"),
        ("x y\n1 a\n2 b\n", "x|y"),
        ("18.0   8   307.0\t\"ford torino\"\n15.0   4   350.0\t\"fiat\"\n", "1|2|3|4"),
        ("15.26\t14.84\t1\n14.88\t\t14.57\t2\n", "1|2|3"),
        (" 0.006  18.00 ?\n 0.027   0.00 7\n", "1|2|3"),
        ("town 2019 2020\nOslo 5 7\nBern 4 9\n", "town|2019|2020"),
        ("a b\n1,5 2,5\n3,5 4,5\n", "a|b"),
        // In these files the blanks stand inside the cells.
        ("body mass\n12 kg\n13 kg\n", "body mass"),
        ("home town\nNew York\nLos Angeles\n", "home town"),
        ("net mass\tsold on day\n12 kg\t31 Jan 2024\n13 kg\t1 Feb 2024\n", "net mass|sold on day"),
        ("Our 3 sales\na, b, c\n1, 2, 3\n4, 5, 6\n", "a|b|c"),
    ];
    for (text, columns) in files {
        let table = Table::parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!((&*table.columns().join("|"), table.rows()), (columns, 2), "{text}");
    }
    assert!(Table::parse("1.5 2.5\n3.5 4.5\n").unwrap().notices()[0].contains("read as data"));
}

#[test]
fn a_header_may_lack_its_first_name_or_leave_its_last_empty() {
    let short = Table::parse("x,y\nFiat,1,a\nFord,2,b\n").unwrap();
    assert_eq!(short.columns(), ["unnamed 1", "x", "y"]);
    assert!(short.notices()[0].contains("one cell short"));
    assert_fails(Table::parse("x,y\n1.5,1,a\n2.5,2,b\n"), &["line 2 has 3 cells"]);
    assert_eq!(Table::parse("x,y,\n1,a,5\n2,b,6\n").unwrap().columns(), ["x", "y", "unnamed 3"]);
}

#[test]
fn the_row_names_that_r_writes_are_left_out() {
    let clean = lines("x,y", 20, |row| format!("{},{}", row % 7, row % 2));
    for gap in ["\t", " "] {
        let row = |row| format!("\"{}\"{gap}{}{gap}{}", row + 1, row % 7, row % 2);
        let table = Table::parse(lines(&format!("\"x\"{gap}\"y\""), 20, row)).unwrap();
        assert_eq!(inputs(&table), inputs(&Table::parse(clean.clone()).unwrap()));
    }
}

#[test]
fn quotes_that_swallow_rows_are_named_with_both_lines() {
    let with_marks = |marks: [(usize, &str); 2]| {
        let cells = |row| marks.iter().find(|mark| mark.0 == row).map_or("ok,north", |mark| mark.1);
        Table::parse(lines("x,note,zone,y", 30, |row| format!("{row},{},a", cells(row))))
    };
    for last in [4, 20] {
        let table = with_marks([(3, "\",east"), (last, "\",east")]).unwrap();
        assert!(
            table.notices()[0].contains(&format!("line 5 is closed only on line {}", last + 2))
        );
    }
    assert_fails(with_marks([(3, "\",east"), (20, "ok,\"")]), &["line 5", "line 22"]);
    assert_fails(with_marks([(3, "\",east"), (20, "\"ok\",east")]), &["line 5", "line 22"]);
    assert_eq!(Table::parse("x,note,y\n1,\"one, two\nthree\",a\n").unwrap().notices(), [""; 0]);
}

#[test]
fn another_encoding_is_named_and_never_guessed() {
    let bytes: Vec<u8> = CLEAN.chars().map(|character| character as u8).collect();
    assert_fails(Table::parse(bytes.clone()), &["line 3", "UTF-8", "`encoding`", "windows-1252"]);
    assert_fails(Format::new().encoding("utf-8").parse(bytes.clone()), &["line 3", "UTF-8"]);
    assert_fails(Format::new().encoding("klingon").parse(CLEAN), &["encoding", "klingon"]);
    let table = Format::new().encoding("windows-1252").parse(bytes).unwrap();
    assert_eq!(
        fit(CLEAN).unwrap().transform(&table).unwrap(),
        inputs(&Table::parse(CLEAN).unwrap())
    );
}
