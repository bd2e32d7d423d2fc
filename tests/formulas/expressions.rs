//! Formulas as data: their text, their limits and their checks.

use gemmnet::formula::{Binary, Expr, Expression, Term, Unary};
use gemmnet::ndarray::array;

use crate::common::assert_refused;

#[test]
fn a_formula_prints_as_mathematics() {
    let text = |formula: fn([Expr; 2]) -> Expr| Expression::new(formula).unwrap().to_string();
    assert_eq!(
        text(|[m, s]| 0.5 * (m.powf(2.0) + s.exp() - s - 1.0).sum(1)),
        "0.5·sum(a² + exp(b) − b − 1, axis 1)"
    );
    assert_eq!(
        text(|[x, _]| x.gt(0.0).select(x.sqrt(), -x.abs().ln_1p()).clamp(-2.0, 2.0)),
        "clamp((√(a) if a > 0 else −ln(1 + |a|)), −2, 2)"
    );
    assert_eq!(text(|[a, b]| (a - (b - a)) / (a * b) * -1e-8), "(a − (b − a)) / (a·b)·(−1e−8)");
    assert_eq!(
        text(|[a, b]| (-a).powf(b + 1.0) + Expr::constant(&array![1, 2])),
        "(−a)^(b + 1) + [1, 2]"
    );
    assert_eq!(text(|[a, b]| [a - b].map(|d| d * d.tanh())[0]), "u1·tanh(u1), where u1 = a − b");
}

#[test]
fn the_text_of_a_formula_that_reuses_its_terms_stays_short() {
    let squares = Expression::new(|[x]| (0..500).fold(x, |x, _| x * x)).unwrap();
    assert!(squares.to_string().len() < 20_000);
}

#[test]
fn json_keeps_every_number() {
    let masked = Expression::new(|[x]| {
        x.select(0.1, f32::NEG_INFINITY) + Expr::constant(&array![f32::INFINITY, 1e-40])
    });
    let text = serde_json::to_string(masked.as_ref().unwrap()).unwrap();
    assert_eq!(serde_json::from_str::<Expression>(&text).unwrap(), masked.unwrap());
}

#[test]
fn a_formula_past_a_limit_is_refused() {
    let nested = |depth| Expression::new(|[x]| (0..depth).fold(x, |x, _| x.sin()));
    assert!(nested(Expression::MAX_TERMS - 1).is_ok());
    assert_refused(nested(100_000), &["terms", "at most 1024", "100001"]);
    let sums = Expression::new(|[x]| (0..33).fold(x, |x, _| x.sum(1)));
    assert_refused(sums, &["reductions", "at most 32"]);
    let table = Expression::new(|[x]| x + Expr::constant(&vec![0.0_f32; 70_000]));
    assert_refused(table, &["constant values", "at most 65536"]);
    assert_refused(Expression::with_inputs(usize::MAX, |inputs| inputs[0]), &["inputs"]);
}

#[test]
fn terms_that_do_not_fit_together_are_refused() {
    let refused = |terms: &[Term], parts: &[&str]| {
        assert_refused(Expression::from_terms(1, terms.to_vec()), parts);
    };
    refused(&[], &["at least one term"]);
    refused(&[Term::Input(1)], &["term 0", "input 1"]);
    refused(&[Term::Input(0), Term::Unary(Unary::Exp, 1)], &["term 1", "not before it"]);
    refused(&[Term::Input(0), Term::Binary(Binary::Add, [0, 7])], &["term 7"]);
    refused(&[Term::Constant { shape: vec![2, 2], values: vec![1.0] }], &["(2, 2)", "found 1"]);
}

#[test]
fn a_value_of_one_formula_is_refused_in_another() {
    let outer = Expression::new(|[x]| {
        assert_refused(Expression::new(|[y]| y + x), &["outside its closure"]);
        x.exp()
    });
    assert_eq!(outer.unwrap().to_string(), "exp(a)");
}
