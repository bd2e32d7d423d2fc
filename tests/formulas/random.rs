//! Random formulas on random shapes, against `f64` and its finite differences.

use gemmnet::formula::{Binary, Expr, Expression, Reduction, Term, Unary};
use gemmnet::layer::{Formula, Layer};
use gemmnet::ndarray::{ArrayD, Axis, arr0};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;

use crate::common::random;

const CASES: u64 = 600;
const INPUTS: usize = 3;
/// So many places of each input are moved, one at a time.
const PROBES: usize = 4;
const STEP: f64 = 1e-6;

const UNARY: [Unary; 15] = {
    use Unary::*;
    [Neg, Abs, Sign, Sqrt, Exp, Ln, Ln1p, Sin, Cos, Tanh, Sigmoid, Softplus, Relu, Erf, Detach]
};
const BINARY: [Binary; 16] = {
    use Binary::*;
    [Add, Add, Sub, Sub, Mul, Mul, Mul, Div, Pow, Min, Max, Gt, Ge, Lt, Le, Eq]
};
const REDUCTIONS: [Reduction; 4] =
    [Reduction::Sum, Reduction::Mean, Reduction::Amax, Reduction::Logsumexp];

/// Draws shapes that broadcast together. Some span several blocks of the evaluator.
fn draw_shapes(rng: &mut Generator) -> [Vec<usize>; INPUTS] {
    let rank = rng.random_range(1..=4);
    let mut whole: Vec<usize> = (0..rank).map(|_| rng.random_range(1..=4)).collect();
    if rng.random_bool(0.25) {
        whole[rng.random_range(0..rank)] = rng.random_range(30..200);
    }
    std::array::from_fn(|_| {
        let first = if rng.random_bool(0.7) { 0 } else { rng.random_range(0..rank) };
        whole[first..]
            .iter()
            .map(|&extent| if rng.random_bool(0.25) { 1 } else { extent })
            .collect()
    })
}

/// A value of a formula, with the number of its axes.
#[derive(Clone, Copy)]
struct Drawn {
    value: Expr,
    rank: usize,
}

/// Draws an operation on the last value and on any others, within the domain of its function.
fn draw_operation(rng: &mut Generator, earlier: &[Drawn]) -> Drawn {
    let Drawn { value: x, mut rank } = earlier[earlier.len() - 1];
    let kind = rng.random_range(0..12);
    let axis = rng.random_range(-(rank as i64)..rank as i64) as isize;
    let mut other = |rng: &mut Generator| {
        if rng.random_bool(0.25) {
            return Expr::from(*[-2.0, -1.0, -0.5, 0.3, 0.5, 1.0, 2.0, 3.0].choose(rng).unwrap());
        }
        let other = earlier.choose(rng).unwrap();
        rank = rank.max(other.rank);
        other.value
    };
    let positive = |x: Expr| x * x + 0.5;
    let value = match kind {
        0..3 => match *UNARY.choose(rng).unwrap() {
            function @ (Unary::Sqrt | Unary::Ln | Unary::Ln1p) => positive(x).unary(function),
            Unary::Exp => x.min(2.0).exp(),
            function => x.unary(function),
        },
        3..8 => {
            let mut pair = [x, other(rng)];
            pair.rotate_left(rng.random_range(0..2));
            let [a, b] = pair;
            match *BINARY.choose(rng).unwrap() {
                Binary::Div => a / positive(b),
                Binary::Pow if rng.random() => positive(a).powf(b.tanh()),
                Binary::Pow => {
                    positive(a * b).powf(*[-2.0, -1.0, -0.5, 0.5, 1.5, 2.0].choose(rng).unwrap())
                }
                function => a.binary(function, b),
            }
        }
        8 => other(rng).gt(0.1).select(x, other(rng)),
        9 => x.clamp(other(rng) - 0.4, other(rng) + 0.6),
        _ => x.reduce(*REDUCTIONS.choose(rng).unwrap(), axis),
    };
    Drawn { value, rank }
}

fn draw_formula(rng: &mut Generator, shapes: &[Vec<usize>]) -> Expression {
    let formula = Expression::with_inputs(INPUTS, |inputs| {
        let given = inputs.iter().zip(shapes);
        let mut values: Vec<_> =
            given.map(|(&value, shape)| Drawn { value, rank: shape.len() }).collect();
        for _ in 0..rng.random_range(1..10) {
            values.push(draw_operation(rng, &values));
        }
        values[values.len() - 1].value
    });
    formula.unwrap()
}

fn erf(x: f64) -> f64 {
    let x = x.clamp(-6.0, 6.0);
    let mut term = x;
    let mut sum = 0.0;
    for n in 0..150 {
        sum += term;
        term *= 2.0 * x * x / f64::from(2 * n + 3);
    }
    std::f64::consts::FRAC_2_SQRT_PI * (-x * x).exp() * sum
}

fn unary(function: Unary, x: f64) -> f64 {
    match function {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Sign => f64::from(x > 0.0) - f64::from(x < 0.0),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Ln => x.ln(),
        Unary::Ln1p => x.ln_1p(),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Tanh => x.tanh(),
        Unary::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Unary::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        Unary::Relu => x.max(0.0),
        Unary::Erf => erf(x),
        Unary::Detach => x,
        other => panic!("{other:?} has no reference"),
    }
}

fn binary(function: Binary, a: f64, b: f64) -> f64 {
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Pow => a.powf(b),
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::Gt => f64::from(a > b),
        Binary::Ge => f64::from(a >= b),
        Binary::Lt => f64::from(a < b),
        Binary::Le => f64::from(a <= b),
        Binary::Eq => f64::from(a == b),
        other => panic!("{other:?} has no reference"),
    }
}

fn reduce(reduction: Reduction, x: &ArrayD<f64>, axis: isize) -> ArrayD<f64> {
    let axis = Axis(axis.rem_euclid(x.ndim() as isize) as usize);
    let reduced = x.map_axis(axis, |line| {
        let largest = line.fold(f64::NEG_INFINITY, |a, &b| a.max(b));
        match reduction {
            Reduction::Sum => line.sum(),
            Reduction::Mean => line.sum() / line.len() as f64,
            Reduction::Amax => largest,
            Reduction::Logsumexp => largest + (&line - largest).exp().sum().ln(),
            other => panic!("{other:?} has no reference"),
        }
    });
    reduced.insert_axis(axis)
}

/// Applies a function to operands that ndarray broadcasts together.
fn zipped<const N: usize>(
    operands: [&ArrayD<f64>; N],
    function: impl Fn([f64; N]) -> f64,
) -> ArrayD<f64> {
    let common = operands.iter().fold(arr0(0.0).into_dyn(), |sum, &operand| &sum + operand);
    let mut values = operands.map(|operand| operand.broadcast(common.shape()).unwrap().into_iter());
    let next = || function(values.each_mut().map(|values| *values.next().unwrap()));
    ArrayD::from_shape_simple_fn(common.shape(), next)
}

/// Computes every term in `f64`. A term that has no gradient keeps its value among the `unmoved`.
fn reference(
    terms: &[Term],
    inputs: &[ArrayD<f64>],
    unmoved: Option<&[ArrayD<f64>]>,
) -> Vec<ArrayD<f64>> {
    let mut values: Vec<ArrayD<f64>> = Vec::new();
    for (place, term) in terms.iter().enumerate() {
        use Binary::{Eq, Ge, Gt, Le, Lt};
        let is_flat = matches!(
            term,
            Term::Unary(Unary::Detach | Unary::Sign, _) | Term::Binary(Gt | Ge | Lt | Le | Eq, _)
        );
        let value = match (term, unmoved) {
            (_, Some(unmoved)) if is_flat => unmoved[place].clone(),
            (&Term::Input(input), _) => inputs[input].clone(),
            (&Term::Number(number), _) => arr0(number.into()).into_dyn(),
            (&Term::Unary(function, x), _) => values[x].mapv(|x| unary(function, x)),
            (&Term::Binary(function, pair), _) => {
                zipped(pair.map(|at| &values[at]), |[a, b]| binary(function, a, b))
            }
            (Term::Select(all), _) => {
                zipped(all.map(|at| &values[at]), |[c, a, b]| if c == 0.0 { b } else { a })
            }
            (Term::Clamp(all), _) => zipped(all.map(|at| &values[at]), |[x, a, b]| x.max(a).min(b)),
            (&Term::Reduce { reduction, operand, axis }, _) => {
                reduce(reduction, &values[operand], axis)
            }
            (other, _) => panic!("{other:?} has no reference"),
        };
        values.push(value);
    }
    values
}

fn largest<A: Copy + Into<f64>>(values: &ArrayD<A>) -> f64 {
    values.fold(1.0, |largest, &value| largest.max(value.into().abs()))
}

#[test]
fn values_and_gradients_agree_with_f64() {
    let mut failures = Vec::new();
    let mut sloped_probes = 0;
    for seed in 0..CASES {
        let mut rng = Generator::seed_from_u64(seed);
        let shapes = draw_shapes(&mut rng);
        let formula = draw_formula(&mut rng, &shapes);
        let inputs =
            shapes.each_ref().map(|shape| random(&shape[..], rng.random()).mapv(f64::from));
        let case = format!("seed {seed}: {formula} on {shapes:?}");

        let layer = Formula::from(formula.clone());
        let arrays = inputs.each_ref().map(|input| input as _);
        let terms = reference(formula.terms(), &inputs, None);
        let expected = &terms[terms.len() - 1];
        let found = layer.apply(&arrays).unwrap().mapv(f64::from);
        assert_eq!(found.shape(), expected.shape(), "{case}");
        if !found.abs_diff_eq(expected, 1e-5 * largest(expected)) {
            failures.push(format!("{case}: the values differ"));
        }

        let dy = random(expected.shape(), seed).mapv(f64::from);
        let gradients = layer.gradients(&arrays, &dy).unwrap().inputs;
        for (input, gradient) in gradients.iter().enumerate() {
            for _ in 0..PROBES {
                let place = rng.random_range(0..gradient.len());
                let [above, below] = [STEP, -STEP].map(|step| {
                    let mut moved = inputs.clone();
                    moved[input].as_slice_mut().unwrap()[place] += step;
                    reference(formula.terms(), &moved, Some(&terms)).pop().unwrap()
                });
                let expected = ((above - below) * &dy).sum() / (2.0 * STEP);
                let found = f64::from(gradient.as_slice().unwrap()[place]);
                sloped_probes += u64::from(expected != 0.0);
                if found.is_nan() || (found - expected).abs() > 1e-4 * largest(gradient) {
                    failures.push(format!("{case}: input {input} has {found}, not {expected}"));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
    assert!(sloped_probes > 2 * CASES, "only {sloped_probes} probes met a slope");
}
