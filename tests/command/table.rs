//! `gemmnet table`.

use std::fs;
use std::path::Path;

use crate::shell::Shell;

const PENGUINS: &str = include_str!("../../examples/tabular/penguins.csv");
/// These flags name a file that `train` writes.
const OUTPUTS: [&str; 2] = ["--save", "--plot"];

fn number_between(text: &str, before: &str, after: &str) -> f64 {
    let last = text.lines().last().unwrap();
    last.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).unwrap().parse().unwrap()
}

#[test]
fn penguins_from_a_pipe_are_told_apart_on_any_threads() {
    let shell = Shell::new();
    let printed =
        shell.pipe(PENGUINS, "table train --target species --save one --threads 1").stdout;
    let accuracy = number_between(&printed, "validation accuracy: ", "%");
    assert!(accuracy > 95.0, "{printed}");

    let found = &shell.pipe(PENGUINS, "table train - --target species --save all --json").json()[0];
    assert!(found["metric"] == "accuracy" && found["deviation"].is_null(), "{found}");
    assert!((100.0 * found["score"].as_f64().unwrap() - accuracy).abs() < 0.01, "{found}");
    assert!(shell.read("one") == shell.read("all"));

    let first = &shell.pipe(PENGUINS, "table predict one --json").json()[0];
    assert!(first["class"] == "Adelie" && first["line"] == 2, "{first}");
    assert!(first["probabilities"]["Adelie"].as_f64().unwrap() > 0.9, "{first}");
}

#[test]
fn a_model_of_the_first_release_prints_what_it_did() {
    let shell = Shell::new();
    let release = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tables/fixtures/release-0.1.0");
    let mut predict = shell.command("table predict model.safetensors rows.csv");
    let printed = predict.current_dir(&release).output().unwrap().stdout;
    let expected = fs::read_to_string(release.join("predictions.csv")).unwrap();
    assert_eq!(String::from_utf8(printed).unwrap(), expected);
}

#[test]
fn a_file_without_a_header_trains_and_predicts() {
    let shell = Shell::new();
    shell.write("train", "red;10,5\nblue;20,5\n".repeat(50));
    shell.write("new", "blue\nred\n");
    let train = "table train train --no-header --target 2 --save model --seed 3";

    let printed = shell.run(train).stdout;
    assert!(number_between(&printed, "validation RMSE: ", "") < 0.5, "{printed}");

    shell.run(&format!("{train} --task classify"));
    let csv = shell.run("table predict model new").stdout;
    let classes: Vec<_> = csv.lines().map(|line| line.rsplit_once(',').unwrap().0).collect();
    assert_eq!(classes, ["2", "\"20,5\"", "\"10,5\""]);
}

#[test]
fn folds_give_a_mean_and_a_deviation_and_the_columns_are_ranked() {
    let shell = Shell::new();
    let rows = (0..60).map(|row| format!("{},{},{}\n", row % 7, row % 5, 10 * (row % 5)));
    shell.write("train", format!("idle,x,y\n{}", rows.collect::<String>()));
    let printed =
        shell.run("table train train --target y --folds 2 --ensemble 2 --save model").stdout;
    let last_number = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    let folds: Vec<_> =
        printed.lines().filter(|line| line.starts_with("fold ")).map(last_number).collect();
    let (mean, deviation) = printed.lines().last().unwrap().split_once(" ± ").unwrap();
    assert!((last_number(mean) - (folds[0] + folds[1]) / 2.0).abs() < 2e-4, "{printed}");
    assert!((last_number(deviation) - (folds[0] - folds[1]).abs() / 2_f64.sqrt()).abs() < 2e-4);
    assert!(printed.contains("is shuffled\n  x "), "{printed}");
    assert_eq!(shell.run("table predict model train").lines().len(), 61);
}

#[test]
fn a_windows_file_is_split_by_time_and_plotted() {
    let shell = Shell::new();
    let rows = (1..=10).map(|day| format!("1/{day}/2024,{}\n", 1.5 * f64::from(day)));
    shell.write("train", [b"date,\x80\n", rows.collect::<String>().as_bytes()].concat());
    let options = "--encoding windows-1252 --month-first --split-by-time date --plot plot";
    let printed = shell.run(&format!("table train train --target € {options}")).stdout;
    assert!(printed.contains("mean 6.7500"), "{printed}");
    assert_eq!(fs::read_to_string(shell.path("plot")).unwrap().matches("<circle").count(), 2);
}

#[cfg(unix)]
#[test]
fn an_output_that_is_the_data_under_any_name_is_refused() {
    let shell = Shell::new();
    let data = format!("x,y\n{}", "1.5,a\n2.5,b\n".repeat(10));
    shell.write("data", &data);
    fs::create_dir(shell.path("below")).unwrap();
    fs::hard_link(shell.path("data"), shell.path("twin")).unwrap();
    std::os::unix::fs::symlink("data", shell.path("link")).unwrap();
    for flag in OUTPUTS {
        for name in ["data", "below/../data", "twin", "link"] {
            let command = format!("table train data --target y {flag} {name}");
            shell.assert_refused(&command, &format!("{flag} names the data"));
        }
        let mut redirected = shell.command(&format!("table train --target y {flag} data"));
        let output = redirected.stdin(fs::File::open(shell.path("data")).unwrap()).output();
        assert_eq!(output.unwrap().status.code(), Some(1));
    }
    assert_eq!(shell.read("data"), data.as_bytes());
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_training() {
    let shell = Shell::new();
    // Training would fail on this table, with another error.
    shell.write("data", "x,y\n");
    fs::create_dir(shell.path("folder")).unwrap();
    let train = "table train data --target y";
    for flag in OUTPUTS {
        for name in ["absent/output", "folder", "data/output"] {
            shell.assert_refused(&format!("{train} {flag} {name}"), name);
        }
    }
    let both = format!("{train} --save output --plot folder/../output");
    shell.assert_refused(&both, "--save and --plot name the same file");
    assert!(!shell.path("output").exists());
}
