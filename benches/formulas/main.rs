//! Times formulas against the built-in GELU, eager PyTorch and JAX, in interleaved rounds.
//!
//! ```sh
//! TORCH_PYTHON=… JAX_PYTHON=… taskset --cpu-list 0 cargo bench --bench formulas
//! ```
//!
//! Each variable names a Python that has that library, and a peer without one is left out. Everyone
//! takes a thread for each core that the process may use. An argument picks the contests whose names
//! contain it.

#[path = "../common/peer.rs"]
mod peer;
#[path = "../../examples/vae/model.rs"]
mod vae;

use std::f32::consts::SQRT_2;
use std::time::Instant;

use gemmnet::formula::Expr;
use gemmnet::layer::{Activation, Constant, Formula, Layer};
use gemmnet::ndarray::Array2;
use gemmnet::{Dataset, Init, Network, Result, Workspace};
use serde_json::Value;

use peer::Peer;

const ROUNDS: usize = 9;
/// A formula runs on a matrix with this many rows and columns.
const SIDE: usize = 1000;
const PASSES_PER_ROUND: usize = 20;
const STEPS_PER_ROUND: usize = 50;

/// Runs one round, and returns the seconds of one pass or step.
type Round = Box<dyn FnMut() -> Result<f64>>;

type Contest = fn() -> Result<Vec<Contender>>;

struct Contender {
    name: &'static str,
    round: Round,
}

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let contests: [(&str, Contest); 4] = [
        ("GELU, forward and backward on a million values", gelu),
        ("GELU by tanh, likewise", gelu_by_tanh),
        ("ten operations on three inputs, likewise", ten_operations),
        ("VAE, one training step", autoencoder),
    ];
    println!("{} threads", std::thread::available_parallelism().map_or(1, usize::from));
    for (name, contenders) in contests {
        if filter.as_ref().is_none_or(|filter| name.contains(filter)) {
            println!("{name}");
            race(contenders()?)?;
        }
    }
    Ok(())
}

/// Prints the median time of each contender, and its ratio to that of the first.
fn race(mut contenders: Vec<Contender>) -> Result<()> {
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..=ROUNDS {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            times.push((contender.round)()?);
        }
    }
    let median_when_warm = |times: &mut Vec<f64>| {
        times[1..].sort_by(f64::total_cmp);
        times[1 + ROUNDS / 2]
    };
    let medians: Vec<_> = times.iter_mut().map(median_when_warm).collect();
    for (contender, median) in contenders.iter().zip(&medians) {
        println!("  {:24} {:8.3} ms  {:5.2} ×", contender.name, median * 1e3, median / medians[0]);
    }
    Ok(())
}

fn gelu() -> Result<Vec<Contender>> {
    let formula = Formula::new(|[x]| 0.5 * x * (1.0 + (x / SQRT_2).erf()));
    Ok(vec![alone("built in", Activation::Gelu, 1)?, alone("formula", formula, 1)?])
}

fn gelu_by_tanh() -> Result<Vec<Contender>> {
    let formula =
        Formula::new(|[x]| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x.powf(3.0))).tanh()));
    Ok(vec![alone("built in", Activation::GeluTanh, 1)?, alone("formula", formula, 1)?])
}

/// `torch_formula.py` has the same formula.
fn ten_operations() -> Result<Vec<Contender>> {
    let formula =
        |[a, b, c]: [Expr; 3]| (a + (b * 0.5).exp() * c).tanh() * a.sigmoid() - b * c + 1.0;
    let ours = alone("formula", Formula::new(formula), 3)?;
    let pytorch = peer("PyTorch, eager", "TORCH_PYTHON", "torch_formula.py", PASSES_PER_ROUND)?;
    Ok([ours].into_iter().chain(pytorch).collect())
}

fn autoencoder() -> Result<Vec<Contender>> {
    let pixels =
        Array2::from_shape_fn((STEPS_PER_ROUND * vae::BATCH, vae::PIXELS), |(row, column)| {
            ((row * column) as f32).sin().max(0.0)
        });
    let data =
        Dataset::builder().input("pixels", pixels.clone()).target("logits", pixels).build()?;
    let mut network = vae::network()?;
    let mut trainer = vae::trainer().epochs(1);
    let round = move || {
        let start = Instant::now();
        trainer.fit(&mut network, &data)?;
        Ok(start.elapsed().as_secs_f64() / STEPS_PER_ROUND as f64)
    };
    let ours = Contender { name: "gemmnet", round: Box::new(round) };
    let pytorch = peer("PyTorch, fused Adam", "TORCH_PYTHON", "torch_vae.py", STEPS_PER_ROUND)?;
    let jax = peer("JAX, a compiled epoch", "JAX_PYTHON", "jax_vae.py", STEPS_PER_ROUND)?;
    Ok([ours].into_iter().chain(pytorch).chain(jax).collect())
}

/// Times one layer. Its inputs are parameters, so that they hold random values and want gradients.
fn alone(name: &'static str, layer: impl Layer + Clone, inputs: usize) -> Result<Contender> {
    let mut graph = Network::graph();
    graph.input("unused", &[1]);
    let matrix = Constant::new(&[SIDE, SIDE], Init::Normal(1.0));
    let inputs: Vec<_> = (0..inputs).map(|_| graph.add(matrix.clone(), &[])).collect();
    let y = graph.add(layer, &inputs);
    graph.output("y", y);
    let network = graph.build()?;
    let round = move || {
        let profile = network.profile(&Workspace::new(), 1, PASSES_PER_ROUND as u32)?;
        let timed = profile.nodes().last().expect("the layer is the last node");
        Ok((timed.forward + timed.backward).as_secs_f64())
    };
    Ok(Contender { name, round: Box::new(round) })
}

/// Starts a script with the Python that an environment variable names, if it is set.
fn peer(
    name: &'static str,
    variable: &str,
    script: &str,
    repeats: usize,
) -> Result<Option<Contender>> {
    let Some(python) = std::env::var_os(variable) else {
        println!("  {name} is left out: set {variable}");
        return Ok(None);
    };
    let mut command = Peer::command(python, &format!("formulas/{script}"));
    let mut peer = Peer::start(command.arg(repeats.to_string()))?;
    let mut round = move || peer.ask(Value::Null);
    // The script starts and compiles now, and not during another contender's round.
    round()?;
    Ok(Some(Contender { name, round: Box::new(round) }))
}
