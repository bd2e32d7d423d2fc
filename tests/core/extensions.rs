//! A layer, a loss and optimizers written outside the crate.

use std::sync::Mutex;

use gemmnet::layer::{Backward, BatchNorm, Constant, Forward, Layer, Linear, Mul, Param};
use gemmnet::loss::{Loss, Mse, Targets};
use gemmnet::ndarray::{ArrayView2, ArrayViewMut2, Axis};
use gemmnet::optim::{Optimizer, Sgd, State, Update};
use gemmnet::{Dataset, Error, Init, Network, Result, Shape, Trainer};

use crate::common::{FusedUpdate, assert_close, assert_refused, assert_same_bits, random, weights};
use crate::core::differences::check_graph;

/// Multiplies each column by a learned gain.
#[derive(Clone)]
struct Gain([Param; 1]);

impl Gain {
    fn new(width: usize) -> Self {
        Self([Param::new("weight", &[width], Init::Constant(0.5))])
    }
}

impl Layer for Gain {
    fn kind(&self) -> &'static str {
        "Gain"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        match inputs {
            [x] if x[1..] == *self.0[0].shape() => Ok(*x),
            _ => Err(Error::shape("input", "a column for each gain", inputs[0])),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let y = &pass.input(0) * &self.0[0].value();
        pass.output().assign(&y);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let (x, dy) = (pass.input(0), pass.output_gradient());
        if let Some(mut dx) = pass.input_gradient(0) {
            dx += &(&dy * &self.0[0].value());
        }
        if let Some(mut dw) = pass.param_gradient(0) {
            dw += &(&dy * &x).sum_axis(Axis(0));
        }
        Ok(())
    }

    fn params(&self) -> &[Param] {
        &self.0
    }

    fn params_mut(&mut self) -> &mut [Param] {
        &mut self.0
    }
}

/// The squared error, with this factor on its gradient; 2 is right.
struct Squares(f32);

impl Loss for Squares {
    fn sum(&self, z: ArrayView2<'_, f32>, y: &Targets<'_>, mut dz: ArrayViewMut2<'_, f32>) -> f64 {
        let error = &z - &y.values();
        dz.assign(&(self.0 * &error));
        error.pow2().sum().into()
    }
}

struct HeavyBall(State);

impl Optimizer for HeavyBall {
    fn state(&self) -> &State {
        &self.0
    }

    fn state_mut(&mut self) -> &mut State {
        &mut self.0
    }

    fn update(&self, mut update: Update<'_, '_>) {
        let [velocity] = update.moments else { panic!("it asked for one moment") };
        velocity.zip_mut_with(&update.gradient, |v, g| *v = 0.9 * *v + g);
        update.value.scaled_add(-update.learning_rate, velocity);
    }
}

fn regression(width: usize) -> Dataset<'static> {
    Dataset::new(random((40, width), 1), random((40, width), 2)).unwrap()
}

#[test]
fn they_train_as_the_built_ins_that_they_imitate() {
    let chain = Network::sequential(&[3]).layer(Linear::new(3, 3)).layer(Gain::new(3));
    let mut own = chain.build().unwrap();
    let trainer = Trainer::new(Squares(2.0), HeavyBall(State::new("HeavyBall", 0.1, 1)));
    trainer.epochs(5).fit(&mut own, &regression(3)).unwrap();

    let mut graph = Network::graph();
    let x = graph.input("x", &[3]);
    let z = graph.add(Linear::new(3, 3), &[x]);
    let gain = graph.add(Constant::new(&[3], Init::Constant(0.5)), &[]);
    let y = graph.add(Mul::new(), &[z, gain]);
    graph.output("y", y);
    let mut built_in = graph.build().unwrap();
    let trainer = Trainer::new(Mse::new(), Sgd::new(0.1).momentum(0.9));
    trainer.epochs(5).fit(&mut built_in, &regression(3)).unwrap();

    assert_close("weights", &weights(&own), &weights(&built_in), 1e-5);
}

#[test]
fn a_users_layer_can_be_shared_and_its_errors_name_it() {
    check_graph("shared", &[&[4, 3]], |graph, x| {
        let once = graph.add(Gain::new(3), x);
        let twice = graph.reuse(once, &[once]);
        graph.add(Mul::new(), &[twice, x[0]])
    });
    let misfit = Network::sequential(&[4]).layer(Gain::new(3)).build();
    assert_refused(misfit, &["layer `0` (Gain)", "a column for each gain"]);
}

#[test]
fn a_nan_gradient_under_a_finite_loss_stops_the_step_with_or_without_fusion() {
    let start = Network::sequential(&[3]).layer(Linear::new(3, 3).no_bias()).build().unwrap();
    for fused in [false, true] {
        let mut network = start.clone();
        let mut trainer = Trainer::new(Squares(f32::NAN), Sgd::new(0.1)).fused_update(fused);
        assert_refused(
            trainer.fit(&mut network, &regression(3)),
            &["step 1 ", "gradient of `0.weight`"],
        );
        assert_same_bits("after the error", &network, &start);
    }
}

/// Builds on a built-in optimizer, as a rule that needs each parameter's norm would.
struct Wrapper<'a>(Sgd, &'a Mutex<Vec<(usize, usize)>>);

impl Optimizer for Wrapper<'_> {
    fn state(&self) -> &State {
        self.0.state()
    }

    fn state_mut(&mut self) -> &mut State {
        self.0.state_mut()
    }

    fn update(&self, update: Update<'_, '_>) {
        assert_eq!(update.moments.len(), 1);
        self.1.lock().unwrap().push(update.value.dim());
        self.0.update(update);
    }
}

#[test]
fn an_optimizer_that_wraps_a_built_in_is_given_whole_parameters() {
    let (seen, sgd) = (Mutex::default(), Sgd::new(0.1).momentum(0.9));
    let trainers =
        [Trainer::new(Mse::new(), Wrapper(sgd.clone(), &seen)), Trainer::new(Mse::new(), sgd)];
    let [wrapped, plain] = trainers.map(|trainer| {
        let mut network = Network::mlp(&[400, 400]).build().unwrap();
        trainer.batch_size(40).fit(&mut network, &regression(400)).unwrap();
        network
    });
    assert_eq!(*seen.lock().unwrap(), [(400, 400), (1, 400)]);
    assert_same_bits("wrapped", &wrapped, &plain);
}

#[derive(Clone)]
struct Wrapped(BatchNorm);

impl Layer for Wrapped {
    fn kind(&self) -> &'static str {
        "Wrapped"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        self.0.output_shape(inputs)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        self.0.forward(pass)
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        self.0.backward(pass)
    }

    fn params(&self) -> &[Param] {
        self.0.params()
    }

    fn params_mut(&mut self) -> &mut [Param] {
        self.0.params_mut()
    }
}

#[test]
fn a_batch_norm_inside_a_users_layer_keeps_its_statistics() {
    let data = Dataset::new(random((8, 3), 1), random((8, 3), 2)).unwrap();
    let start = || Network::sequential(&[3]);
    let builders = [start().layer(BatchNorm::new(3)), start().layer(Wrapped(BatchNorm::new(3)))];
    let [bare, wrapped] = builders.map(|builder| {
        let mut network = builder.build().unwrap();
        Trainer::new(Mse::new(), Sgd::new(0.1)).epochs(2).fit(&mut network, &data).unwrap();
        network
    });
    assert_eq!(wrapped.param("0.num_batches_tracked").unwrap().value()[[0, 0]], 2.0);
    assert_same_bits("wrapped", &wrapped, &bare);
}
