//! These tests check what each column becomes.

use approx::assert_abs_diff_eq;
use gemmnet::ndarray::array;
use gemmnet::table::{Encoder, Kind, Schema, Table, Task};

use crate::tables::{assert_notice, column, fit, fit_with, inputs_of, lines, noise};

#[test]
fn inputs_match_a_hand_calculation() {
    let encoder = fit("n,c,y\n1,red,a\n3,blue,b\n?,null,a\n8,red,b\n100,pink,\n").unwrap();
    assert_eq!(encoder.input_names(), ["c=blue", "c=red", "c is missing", "n", "n is missing"]);
    assert_notice(&encoder, &["1 row without a target"]);
    // 1, 3 and 8 have mean 4 and variance 26 / 3. The row without a target taught nothing.
    let z = |value: f32| (value - 4.0) / (26.0_f32 / 3.0).sqrt();
    let expected = array![[0., 1., 0., z(1.), 0.], [0., 0., 1., 0., 1.], [0., 0., 0., z(9.), 0.]];
    let new = Table::parse("c,n\nred,1\nNaN,\npink,9\n").unwrap();
    assert_abs_diff_eq!(encoder.transform(&new).unwrap(), expected, epsilon = 1e-6);
}

#[test]
fn held_out_rows_teach_the_encoder_nothing() {
    let table = Table::parse(lines("n,y", 50, |row| format!("{},{}", row * row, row % 2))).unwrap();
    let (train, held_out) = table.split(0.2, 3).unwrap();
    assert_eq!((train.rows(), held_out.rows()), (40, 10));
    let encoder = Encoder::fit(&Schema::new("y"), &train).unwrap();
    let inputs = |table: &Table| encoder.transform(table).unwrap().into_raw_vec_and_offset().0;
    let mut all = inputs(&train);
    let held = inputs(&held_out);
    assert_abs_diff_eq!(all.iter().sum::<f32>(), 0.0, epsilon = 1e-4);
    assert_abs_diff_eq!(all.iter().map(|z| z * z).sum::<f32>(), 40.0, epsilon = 1e-4);
    assert_eq!(inputs(&table.split(0.2, 3).unwrap().1), held);
    assert_ne!(inputs(&table.split(0.2, 4).unwrap().1), held);
    all.extend(held);
    all.sort_by(f32::total_cmp);
    assert_eq!(all, inputs(&table));
}

#[test]
fn a_large_offset_does_not_swallow_small_differences() {
    let table = Table::parse("t,y\n1700000000001,a\n1700000000003,b\n").unwrap();
    let encoder = Encoder::fit(&Schema::new("y"), &table).unwrap();
    assert_eq!(encoder.transform(&table).unwrap(), array![[-1.0], [1.0]]);
}

fn mixed_bag() -> String {
    lines(",user_id,code,day,start date,note,same,blank,zip,weight,y", 40, |row| {
        let id = row * 37 % 41;
        let day = row % 4 + 1;
        let zip = 1000 + row % 3;
        let y = row % 2;
        let note = format!("the customer called about order {}", row / 2 * (row % 2));
        format!("{row},{id},A{row},0{day}/02/2024,4500{day},{note},x,,{zip},{day} kg,{y}")
    })
}

#[test]
fn identifiers_and_free_text_are_left_out_with_a_notice() {
    let encoder = fit(&mixed_bag()).unwrap();
    assert_eq!(encoder.input_names(), ["day", "start date", "weight", "zip"]);
    let reasons = [
        ("unnamed 1", "identifiers"),
        ("user_id", "identifiers"),
        ("code", "identifiers"),
        ("note", "free text"),
    ];
    for (column, reason) in reasons {
        assert_eq!(encoder.report().kind(column), Some(Kind::LeftOut));
        assert_notice(&encoder, &[&format!("`{column}`"), reason]);
    }
    let report = encoder.report().to_string();
    assert!(
        report.contains("weight      numeric      mean 2.5000, deviation 1.1180, in `kg`"),
        "{report}"
    );
}

#[test]
fn the_user_overrules_each_guess() {
    let schema =
        Schema::new("Y").numeric("User ID").categorical("zip").categorical("day").drop("weight");
    let encoder = fit_with(&schema, &mixed_bag()).unwrap();
    let kinds =
        ["user_id", "zip", "day", "weight", "y"].map(|name| encoder.report().kind(name).unwrap());
    assert_eq!(
        kinds,
        [Kind::Numeric, Kind::Categorical, Kind::Categorical, Kind::LeftOut, Kind::Target]
    );
    assert_eq!(encoder.inputs(), 1 + 3 + 4 + 1);
}

#[test]
fn the_task_follows_the_target() {
    let task = |targets: &[&str]| {
        let text = lines("x,y", 24, |row| format!("{},{}", row % 5, targets[row % targets.len()]));
        fit(&text).unwrap().task()
    };
    for classes in [&["no", "yes"][..], &["-1", "1"], &["0", "1", "2"], &["1.0", "2.0", "3.0"]] {
        assert_eq!(task(classes), Task::Classify, "{classes:?}");
    }
    for amounts in [&["3", "4", "5"][..], &["0", "1", "7"], &["0.5", "1.5"]] {
        assert_eq!(task(amounts), Task::Regress, "{amounts:?}");
    }
    let forced =
        fit_with(&Schema::new("y").task(Task::Classify), "x,y\n1,10\n2,9\n3,2.5\n").unwrap();
    assert_eq!(forced.classes().unwrap(), ["2.5", "9", "10"]);
}

#[test]
fn spellings_are_merged_with_a_notice_unless_the_user_objects() {
    let text = "x,y\n1,a\n2,A\n3,a\n4,b.\n5,b\n6,b\n";
    let encoder = fit(text).unwrap();
    assert_eq!(encoder.classes().unwrap(), ["a", "b"]);
    assert_notice(&encoder, &["`A`", "exact_spelling"]);
    let exact = fit_with(&Schema::new("y").exact_spelling(), text).unwrap();
    assert_eq!(exact.classes().unwrap(), ["A", "a", "b", "b."]);
}

#[test]
fn markers_of_missing_values_can_be_added_and_removed() {
    let text = "x;y\n-200;NA\n1,5;EU\n-200,0;NA\n2,5;EU\n-200;EU\n";
    let schema = Schema::new("y").not_missing("NA");
    assert_notice(&fit_with(&schema, text).unwrap(), &["-200 stands in 3 rows", "`missing`"]);
    let encoder = fit_with(&schema.missing("-200").missing("none"), text).unwrap();
    assert_eq!(encoder.classes().unwrap(), ["EU", "NA"]);
    let inputs = encoder.transform(&Table::parse("x\n-200.0\nNone\n2.5\n").unwrap()).unwrap();
    assert_eq!(inputs, array![[0.0, 1.0], [0.0, 1.0], [1.0, 0.0]]);
}

#[test]
fn numbers_among_words_become_categories_only_with_a_notice() {
    let encoder = fit("x,y\nlow,a\nhigh,b\nlow,a\n7,b\n").unwrap();
    assert_eq!(encoder.input_names(), ["x=7", "x=high", "x=low"]);
    assert_notice(&encoder, &["`x`", "numbers among other text"]);
}

#[test]
fn codes_padded_with_zeros_get_a_notice() {
    let encoder = fit("zip,x,y\n94110,0,a\n02134,0.5,b\n").unwrap();
    assert_notice(&encoder, &["`zip`", "`02134`", "`categorical`"]);
    assert_eq!(encoder.report().notices().len(), 1);
}

#[test]
fn a_column_that_differs_only_by_rounding_is_constant() {
    let pairs = [["0.3", "0.30000000000000004"], ["0.3", "0.30000001192092896"], ["0", "5.5e-17"]];
    for pair in pairs {
        let text =
            lines("x,z,y", 20, |row| format!("{},{},{}", pair[row % 2], noise(row), row % 3));
        assert_eq!(fit(&text).unwrap().report().kind("x"), Some(Kind::LeftOut), "{pair:?}");
    }
    // A missing value keeps the column, and a new value must still make a small input.
    let with_a_gap = fit(&column(20, |row| ["0.3", "0.30000000000000004", ""][row % 3].into()));
    assert_abs_diff_eq!(
        inputs_of(&with_a_gap.unwrap(), "0.31").unwrap()[..],
        [0.01, 0.0],
        epsilon = 1e-6
    );
    let tiny = fit("x,y\n1e-19,a\n3e-19,b\n").unwrap();
    assert_eq!(inputs_of(&tiny, "3e-19").unwrap(), [1.0]);
}

#[test]
fn the_name_tells_an_identifier_from_a_sorted_measurement() {
    let fit_named = |name: &str, value: fn(usize) -> usize| {
        let row = |row| format!("{},{},{}", noise(row), value(row), noise(row + 500));
        fit(&lines(&format!("z,{name},y"), 200, row)).unwrap()
    };
    let shuffled = |row| row * 77 % 200;
    for name in ["index", "Unnamed: 0", "level_0", "Row No.", "PassengerId"] {
        assert_notice(&fit_named(name, shuffled), &[name, "identifiers", "`numeric`"]);
    }
    assert_notice(&fit_named("Id", |row| 13 * (row % 190)), &["`Id`", "identifiers"]);
    assert_notice(&fit_named("store_id", |row| row % 7), &["`store_id`", "`categorical`"]);
    for (name, value) in
        [("price index", (|row| 90 + row % 30) as fn(_) -> _), ("celsius", |row| row)]
    {
        assert_eq!(fit_named(name, value).report().kind(name), Some(Kind::Numeric), "{name}");
    }
    assert_notice(&fit_named("celsius", |row| row), &["rises from row to row", "`drop`"]);
}

#[test]
fn a_column_that_gives_the_target_away_gets_a_notice() {
    let flagged = |text: String| {
        let encoder = fit(&text).unwrap();
        let leaks = encoder.report().notices().iter().filter(|notice| notice.contains("away"));
        leaks.map(|notice| notice.split('`').nth(1).unwrap().to_owned()).collect::<Vec<_>>()
    };
    // The file is sorted by its target, which must not make the harmless columns suspect.
    let classes = lines("few,noise,outcome,ticket,y", 300, |row| {
        let class = row / 100;
        let ticket = 1000.5 + row as f64;
        format!("{},{},{},{ticket},c{class}", row % 2, noise(row), ["won", "lost", "open"][class])
    });
    assert_eq!(flagged(classes), ["outcome", "ticket"]);
    let amounts = lines("part,square,y", 300, |row| {
        let y = 10.0 + noise(row) + 0.3 * noise(row + 300);
        format!("{},{},{y}", noise(row), y * y)
    });
    assert_eq!(flagged(amounts), ["square"]);
}

#[test]
fn a_value_that_is_spelled_otherwise_is_the_same_value() {
    for spellings in [["False", "True"], ["no", "yes"], ["0", "1"], ["N", "Y"]] {
        let encoder = fit(&column(20, |row| spellings[row % 2].into())).unwrap();
        let others = [["FALSE", "No", "0", "0.0", "f"], ["TRUE", "yes", "1", "1.0", "T"]];
        for (own, others) in spellings.into_iter().zip(others) {
            let expected = inputs_of(&encoder, own).unwrap();
            for other in others {
                assert_eq!(inputs_of(&encoder, other).unwrap(), expected, "{other} for {own}");
            }
        }
    }
    let joined_files = fit(&column(20, |row| ["True", "no", "1", "FALSE"][row % 4].into()));
    assert_eq!(joined_files.unwrap().inputs(), 2);

    let codes = column(20, |row| ["02134", "007", "07", "94110"][row % 4].into());
    let codes = fit_with(&Schema::new("y").categorical("x"), &codes).unwrap();
    for (other, own) in [("2134", "02134"), ("2134.0", "02134"), ("94110.0", "94110"), ("7", "new")]
    {
        assert_eq!(inputs_of(&codes, other).unwrap(), inputs_of(&codes, own).unwrap(), "{other}");
    }
}

#[test]
fn only_a_column_of_truths_takes_a_truth_for_its_value() {
    let sexes = fit(&column(20, |row| ["F", "M"][row % 2].into())).unwrap();
    assert_eq!(inputs_of(&sexes, "false").unwrap(), [0.0, 0.0]);
    let shares = fit(&column(20, |row| ["0", "0.5", "1"][row % 3].into())).unwrap();
    assert!(inputs_of(&shares, "true").is_err());
}
