//! Balances a pole on a cart by proximal policy optimisation (PPO), in a training loop of its own.
//!
//! ```sh
//! cargo run --release --example cartpole
//! ```

mod pole;

use clap::Parser;
use gemmnet::layer::{Activation, Linear, LogSoftmax};
use gemmnet::loss::{Loss, Mse};
use gemmnet::ndarray::{Array1, Array2, aview2};
use gemmnet::optim::{Adam, Optimizer};
use gemmnet::{Gradients, Init, Network, Result, Workspace};
use pole::{LONGEST, State};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const ROUNDS: usize = 30;
const STEPS_A_ROUND: usize = 2048;
const EPOCHS_A_ROUND: usize = 6;
const BATCH: usize = 128;
const HIDDEN: usize = 32;
const LEARNING_RATE: f32 = 3e-3;
const DISCOUNT: f32 = 0.99;
/// The λ of generalised advantage estimation.
const TRACE: f32 = 0.95;
/// How far a round may change an action's probability, as a share of it.
const CLIP: f32 = 0.2;
/// For each step that the pole stays up. Values then lie between 0 and 1.
const REWARD: f32 = 1.0 - DISCOUNT;

/// Balances a pole on a cart by proximal policy optimisation
#[derive(Parser)]
struct Options {
    /// The seed of the weights, the episodes and the shuffling
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

struct Step {
    state: State,
    action: usize,
    log_probability: f32,
    value: f32,
    /// How much better it went than `value` foretold.
    advantage: f32,
}

struct Agent {
    net: Network,
    adam: Adam,
    workspace: Workspace,
    gradients: Gradients,
    rng: Xoshiro256PlusPlus,
}

impl Agent {
    fn new(seed: u64) -> Result<Self> {
        let linear = |from, to, gain| {
            Linear::new(from, to).init(Init::Orthogonal(gain), Init::Constant(0.0))
        };
        let mut graph = Network::graph();
        let state = graph.input("state", &[4]);
        let [logits, value] = [(2, 0.01), (1, 0.1)].map(|(outputs, gain)| {
            let hidden = [4, HIDDEN].into_iter().fold(state, |x, inputs| {
                let z = graph.add(linear(inputs, HIDDEN, 1.4), &[x]);
                graph.add(Activation::Tanh, &[z])
            });
            graph.add(linear(HIDDEN, outputs, gain), &[hidden])
        });
        let policy = graph.add(LogSoftmax::new(), &[logits]);
        graph.output("policy", policy);
        graph.output("value", value);
        Ok(Self {
            net: graph.seed(seed).build()?,
            adam: Adam::new(LEARNING_RATE),
            workspace: Workspace::new().threads(1),
            gradients: Gradients::new(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
        })
    }

    /// Draws an action from the policy.
    fn act(&mut self, state: State) -> Result<Step> {
        let pass = self.net.forward(&mut self.workspace, &aview2(&[state]))?;
        let (policy, value) = (pass.output("policy")?, pass.output("value")?[[0, 0]]);
        let action = usize::from(self.rng.random::<f32>() < policy[[0, 1]].exp());
        Ok(Step { state, action, log_probability: policy[[0, action]], value, advantage: 0.0 })
    }

    fn play_episode(&mut self) -> Result<Vec<Step>> {
        let (mut steps, mut state) = (Vec::new(), pole::start(&mut self.rng));
        while steps.len() < LONGEST && !pole::has_failed(state) {
            let step = self.act(state)?;
            state = pole::push(state, step.action);
            steps.push(step);
        }
        // An episode that ran out of time would have gone on earning.
        let mut next_value = if pole::has_failed(state) { 0.0 } else { self.act(state)?.value };
        let mut advantage = 0.0;
        for step in steps.iter_mut().rev() {
            advantage = REWARD + DISCOUNT * (next_value + TRACE * advantage) - step.value;
            (step.advantage, next_value) = (advantage, step.value);
        }
        Ok(steps)
    }

    fn learn(&mut self, batch: &[Step]) -> Result<()> {
        let states: Vec<_> = batch.iter().map(|step| step.state).collect();
        let returns: Array1<_> = batch.iter().map(|step| step.value + step.advantage).collect();
        let advantages: Array1<_> = batch.iter().map(|step| step.advantage).collect();
        let mean = advantages.sum() / batch.len() as f32;
        let advantages = (&advantages - mean) / (advantages.std(0.0) + 1e-8);

        let pass = self.net.forward(&mut self.workspace, &aview2(&states))?;
        let (_, d_value) = Mse::new().mean(pass.output("value")?, &returns, None)?;
        let (policy, mut d_policy) = (pass.output("policy")?, Array2::zeros((batch.len(), 2)));
        for (row, (step, advantage)) in batch.iter().zip(advantages).enumerate() {
            let ratio = (policy[[row, step.action]] - step.log_probability).exp();
            // The objective is the lesser of the two, and the clipped one has no gradient.
            if ratio * advantage <= ratio.clamp(1.0 - CLIP, 1.0 + CLIP) * advantage {
                d_policy[[row, step.action]] = -ratio * advantage / batch.len() as f32;
            }
        }
        pass.backward(
            &self.net,
            &[("policy", &d_policy), ("value", &d_value)],
            &mut self.gradients,
        )?;
        self.gradients.clip_norm(0.5);
        self.adam.step(&mut self.net, &self.gradients)
    }
}

/// Returns the mean length of 100 new episodes.
fn train(seed: u64) -> Result<f64> {
    let mut agent = Agent::new(seed)?;
    for round in 0..ROUNDS {
        let (mut steps, mut episodes) = (Vec::new(), 0);
        while steps.len() < STEPS_A_ROUND {
            steps.extend(agent.play_episode()?);
            episodes += 1;
        }
        println!("round {:>2}: {:>3} steps an episode", round + 1, steps.len() / episodes);

        agent.adam.set_learning_rate(LEARNING_RATE * (1.0 - round as f32 / ROUNDS as f32));
        for _ in 0..EPOCHS_A_ROUND {
            steps.shuffle(&mut agent.rng);
            steps.chunks_exact(BATCH).try_for_each(|batch| agent.learn(batch))?;
        }
    }
    let steps = (0..100).map(|_| Ok(agent.play_episode()?.len())).sum::<Result<usize>>()?;
    Ok(steps as f64 / 100.0)
}

fn main() -> Result<()> {
    let steps = train(Options::parse().seed)?;
    println!("mean of 100 new episodes: {steps:.1} of {LONGEST} steps");
    Ok(())
}

#[test]
fn it_balances_the_pole() {
    let steps = train(0).unwrap();
    assert!(steps >= 0.95 * LONGEST as f64, "{steps}");
}
