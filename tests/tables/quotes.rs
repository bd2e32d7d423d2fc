//! Between tabs or bars, most programs write a text as it is, with whatever quotes it has.

use gemmnet::table::Table;

use crate::tables::{assert_fails, lines};

/// Returns 400 texts, which is more than a file's sample, with some of them replaced.
fn texts_with(replaced: &[(usize, &str)]) -> Vec<String> {
    let mut texts: Vec<_> = (0..400).map(|row| format!("review {row}, in short")).collect();
    for &(row, text) in replaced {
        texts[row] = text.to_owned();
    }
    texts
}

/// Writes the cells as they are into the first, the middle and the last column of a file.
fn tables_of(cells: &[String]) -> Vec<Table> {
    let mut tables = Vec::new();
    for delimiter in ["\t", "|"] {
        for names in [&["text", "label"][..], &["id", "text", "label"], &["label", "text"]] {
            let header = names.join(delimiter);
            let line = |row: usize| {
                let cell = |&name| if name == "text" { &cells[row] } else { "good" };
                names.iter().map(cell).collect::<Vec<_>>().join(delimiter)
            };
            let table = Table::parse(lines(&header, cells.len(), line));
            tables.push(table.unwrap_or_else(|error| panic!("{header:?}: {error}")));
        }
    }
    tables
}

#[test]
fn a_text_that_starts_with_a_quote_is_read_as_it_is() {
    let open = "\"Never again, he said";
    for replaced in [
        &[(0, open)][..],
        &[(399, open)],
        &[(1, open), (2, open)],
        &[(300, open), (320, "and so it ended\"")],
        &[(5, "\""), (9, "\"")],
        &[(5, "\"Great\" is the word"), (6, "\"this\" and \"that\"")],
    ] {
        let texts = texts_with(replaced);
        for table in tables_of(&texts) {
            assert_eq!(table.texts("text").unwrap(), texts, "{replaced:?}");
            assert_eq!(table.notices(), [""; 0]);
        }
    }
}

#[test]
fn quotes_that_a_spreadsheet_writes_still_enclose_a_cell() {
    for row in [0, 1, 300, 399] {
        for text in ["a \"word\"", "two\nlines", "a\ttab and a|bar", "two\n\nparagraphs"] {
            let texts = texts_with(&[(row, text)]);
            let quoted = texts.iter().map(|text| format!("\"{}\"", text.replace('"', "\"\"")));
            for table in tables_of(&quoted.collect::<Vec<_>>()) {
                assert_eq!(table.texts("text").unwrap(), texts, "{text:?} in row {row}");
            }
        }
    }
    let before_an_empty_cell = Table::parse("text\tlabel\nfine\tgood\n\"a\tb\"\t\n").unwrap();
    assert_eq!(before_an_empty_cell.texts("text").unwrap(), ["fine", "a\tb"]);
}

#[test]
fn a_short_row_is_named_and_not_the_quote_above_it() {
    let text = "text\tlabel\n\"open\tbad\nfine\tgood\nfine\tgood\nshort\nfine\tgood\n";
    assert_fails(Table::parse(text), &["line 5 has 1 cell"]);
}
