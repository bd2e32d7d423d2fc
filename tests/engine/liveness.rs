//! A training plan uses the buffers again that no backward step reads. A `Pass` keeps them all, so it
//! is the yardstick.

use gemmnet::layer::{
    Add, BatchNorm, Conv2d, ConvTranspose2d, Dropout, Flatten, LayerNorm, Linear, MaxPool2d, Mul,
    Reshape, Scale, Sub,
};
use gemmnet::loss::{Loss, Mse};
use gemmnet::optim::{Optimizer, Sgd};
use gemmnet::{Dataset, Gradients, Network, Trainer, Workspace};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::{ACTIVATIONS, assert_close, random, weights};

const IMAGE: [usize; 3] = [2, 6, 6];
const RATE: f32 = 0.01;

/// A graph of every layer that declares what it reads. A wider node now and then leaves buffers of
/// other sizes to be used again.
fn tangle(rng: &mut impl Rng) -> Network {
    let mut graph = Network::graph();
    let mut nodes = vec![graph.input("input", &IMAGE)];
    for last in 0..12 {
        let any = nodes[rng.random_range(0..nodes.len())];
        let x = nodes[last];
        nodes.push(match rng.random_range(0..14) {
            0 => graph.add(Conv2d::new(2, 2, 3).same_padding(), &[x]),
            1 => graph.add(ConvTranspose2d::new(2, 2, 1), &[x]),
            2 => graph.add(BatchNorm::new(2), &[x]),
            3 => graph.add(LayerNorm::new(6), &[x]),
            4 => graph.add(MaxPool2d::new(3).stride(1).padding(1), &[x]),
            5 => graph.add(Add::new(), &[x, any]),
            6 => graph.add(Sub::new(), &[any, x]),
            7 => graph.add(Mul::new(), &[x, any]),
            8 => graph.add(Scale::new(0.5), &[x]),
            9 => graph.add(Dropout::new(0.2), &[x]),
            10 => {
                let flat = graph.add(Flatten::new(), &[x]);
                let wide = graph.add(Linear::new(72, 200), &[flat]);
                let narrow = graph.add(Linear::new(200, 72), &[wide]);
                graph.add(Reshape::new(&IMAGE), &[narrow])
            }
            _ => graph.add(ACTIVATIONS[rng.random_range(0..ACTIVATIONS.len())], &[x]),
        });
    }
    let flat = graph.add(Flatten::new(), &[nodes[12]]);
    let output = graph.add_named("last", Linear::new(72, 2), &[flat]);
    graph.output("output", output);
    graph.build().unwrap()
}

#[test]
fn one_trainer_steps_as_a_pass_does_while_weights_freeze_and_thaw() {
    let x = random((5, 2, 6, 6), 1);
    let y = random((5, 2), 2);
    let data = Dataset::new(&x, &y).unwrap();
    for seed in 0..150 {
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut net = tangle(rng);
        let mut trainer = Trainer::new(Mse::new(), Sgd::new(RATE)).shuffle(false);
        let mut workspace = Workspace::new();
        for frozen_share in [0.9, 0.5, 0.0] {
            for (name, param) in net.params_mut() {
                param.set_frozen(name != "last.bias" && rng.random_bool(frozen_share));
            }
            let mut expected = net.clone();
            let mut gradients = Gradients::new();
            let pass = expected.forward(&mut workspace, &x).unwrap();
            let (_, slope) = Mse::new().mean(pass.output("output").unwrap(), &y, None).unwrap();
            pass.backward(&expected, &[("output", &slope)], &mut gradients).unwrap();
            Sgd::new(RATE).step(&mut expected, &gradients).unwrap();

            trainer.fit(&mut net, &data).unwrap();
            assert_close(&format!("graph {seed}"), &weights(&net), &weights(&expected), 1e-6);
        }
    }
}
