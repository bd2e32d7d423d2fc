//! `gemmnet rerank`.

use gemmnet::tasks::Reranker;
use serde_json::{Value, json};

use crate::shell::Shell;
use crate::tasks::cases::assert_alike;

#[test]
fn a_score_is_that_of_sentence_transformers() {
    let (shell, case) = Shell::with_case("raw");
    let [query, passage] = [0, 1].map(|side| case["inputs"][0][side].as_str().unwrap());
    let rerank = format!("rerank model --json --query {}", query.replace(' ', "~"));
    let printed = shell.pipe(passage, &rerank).json();
    assert_alike("raw", &printed[0][0]["score"], &case["expected"][0]);
}

#[test]
fn all_lines_are_ranked_and_top_keeps_the_best_of_all_groups() {
    let (shell, _) = Shell::with_case("sigmoid");
    let mut lines = vec!["no"; 1030];
    lines[..3].copy_from_slice(&["the cat", "", "where is my card"]);
    lines[1027..].copy_from_slice(&["how", "the cat is in my card", "my\tcat"]);
    shell.write("lines", lines.join("\n"));
    let ranking = Reranker::load(shell.path("model")).unwrap().rank("cat", &lines).unwrap();

    let printed = shell.run("rerank model lines --query cat --json").json();
    let hit = |hit: &Value| json!([hit["index"], hit["score"]]);
    let hits: Value = printed[0].as_array().unwrap().iter().map(hit).collect();
    assert_alike("all", &hits, &ranking.iter().map(|own| json!([own.index, own.score])).collect());

    let printed = shell.run("rerank model lines --query cat --top 4");
    let numbers: Vec<_> = ranking[..4].iter().map(|own| (own.index + 1).to_string()).collect();
    assert_eq!(printed.column(1), numbers);
    let printed = shell.run("rerank model lines --query cat");
    assert!(printed.stdout.contains("\t1030\tmy cat\n"));
    assert_eq!(shell.run("rerank model --query cat --json").stdout, "[]\n");
}

#[test]
fn an_embedder_ranks_by_cosine_and_only_so() {
    let shell = Shell::new();
    shell.write("lines", "the cat\n\nwhere is my card\nhow\n");
    let rerank = "rerank #bert lines --query where~is~my~card --top 2";
    let printed = shell.run(&format!("{rerank} --cosine"));
    assert_eq!((printed.lines().len(), printed.lines()[0]), (2, "1.0000\t3\twhere is my card"));
    shell.assert_refused(rerank, "cannot rerank; it can embed texts (embed, rerank --cosine)");
}
