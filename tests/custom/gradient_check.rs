use gemmnet::check::GradientCheck;
use gemmnet::layer::*;
use gemmnet::loss::{CrossEntropy, Huber, Loss, Mae, Targets};
use gemmnet::ndarray::{ArrayView2, ArrayViewMut2, Axis, Ix2, array};
use gemmnet::network::Normalization;
use gemmnet::{Error, Init, Network, Result, Shape};

use crate::random;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    /// By 2%, in one element.
    Input,
    Weight,
    Overwrites,
    ForgetsWeight,
    NotANumber,
    OnlyInTraining,
}

/// `y = weight · x²`, for each column.
#[derive(Clone)]
struct Parabola([Param; 1], Fault);

fn parabola(fault: Fault) -> Parabola {
    Parabola([Param::new("weight", &[4], Init::Normal(1.0))], fault)
}

impl Layer for Parabola {
    fn kind(&self) -> &'static str {
        "Parabola"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        Ok(inputs[0])
    }

    fn params(&self) -> &[Param] {
        &self.0
    }

    fn params_mut(&mut self) -> &mut [Param] {
        &mut self.0
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let y = pass.input(0).pow2() * self.0[0].value();
        pass.output().assign(&y);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let (x, dy) = (pass.input(0), pass.output_gradient());
        let mut dx = 2.0 * &x * &dy * self.0[0].value();
        let mut dw = (x.pow2() * &dy).sum_axis(Axis(0));
        match self.1 {
            Fault::Input => dx[[1, 2]] *= 1.02,
            Fault::Weight => dw[[3]] *= 1.02,
            Fault::NotANumber => dx[[2, 0]] = f32::NAN,
            Fault::OnlyInTraining if pass.is_training() => dx *= 0.5,
            _ => {}
        }
        match pass.input_gradient(0) {
            Some(mut to) if self.1 == Fault::Overwrites => to.assign(&dx),
            Some(mut to) => to += &dx,
            None => {}
        }
        if self.1 != Fault::ForgetsWeight
            && let Some(mut to) = pass.param_gradient(0)
        {
            to += &dw;
        }
        Ok(())
    }
}

/// `(output − target)⁴`, whose gradient has this factor where 4 is right.
struct Quartic(f32);

impl Loss for Quartic {
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        mut gradient: ArrayViewMut2<'_, f32>,
    ) -> f64 {
        let miss = &output - &targets.values();
        gradient.assign(&(self.0 * miss.powi(3)));
        miss.powi(4).sum().into()
    }
}

fn culprit(result: Result<()>) -> (String, usize, usize) {
    match result {
        Err(Error::Value { subject, row, column, .. }) => (subject, row, column),
        other => panic!("expected a wrong gradient, found {other:?}"),
    }
}

fn check_parabola(fault: Fault) -> Result<()> {
    let x = array![[0.4, -1.1, 0.9, 1.3], [-0.7, 0.6, 1.2, -0.8], [1.4, 0.3, -0.5, 0.2]];
    GradientCheck::new().layer(parabola(fault), &[&x])
}

#[test]
fn right_layers_pass_in_both_modes() -> Result<()> {
    for (seed, training) in (0..20).zip([true, false].into_iter().cycle()) {
        let check = GradientCheck::new().training(training);
        let (x, stack) = (random(&[5, 4], seed), random(&[2, 3, 5], seed + 100));
        check.layer(parabola(Fault::None), &[&x])?;
        check.layer(Linear::new(4, 3), &[&x])?;
        check.layer(Activation::Relu, &[&x])?;
        check.layer(Dropout::new(0.4), &[&x])?;
        check.layer(BatchNorm::new(4), &[&x])?;
        check.layer(LayerNorm::new(5), &[&stack])?;
        check.layer(Softmax::new(), &[&stack])?;
        check.layer(MatMul::new(), &[&stack, &x])?;
        check.layer(Constant::new(&[2, 3], Init::Xavier), &[])?;
    }
    Ok(())
}

#[test]
fn the_error_names_the_one_wrong_element() {
    assert_eq!(culprit(check_parabola(Fault::Input)), ("gradient of `input0`".into(), 1, 2));
    assert_eq!(culprit(check_parabola(Fault::Weight)), ("gradient of `layer.weight`".into(), 0, 3));
    assert_eq!(culprit(check_parabola(Fault::NotANumber)), ("gradient of `input0`".into(), 2, 0));
}

#[test]
fn a_gradient_that_is_missing_or_overwritten_is_caught() {
    assert_eq!(culprit(check_parabola(Fault::ForgetsWeight)).0, "gradient of `layer.weight`");
    assert!(culprit(check_parabola(Fault::Overwrites)).0.contains("must add"));
}

#[test]
fn a_fault_of_training_passes_shows_only_in_them() -> Result<()> {
    culprit(check_parabola(Fault::OnlyInTraining));
    let evaluating = GradientCheck::new().training(false);
    evaluating.layer(parabola(Fault::OnlyInTraining), &[&random(&[3, 4], 1)])
}

#[test]
fn right_losses_pass_and_a_wrong_one_does_not() -> Result<()> {
    let (check, weights) = (GradientCheck::new(), [0.5, 2.0, 0.0]);
    for seed in 0..20 {
        let (output, targets) = (random(&[3, 4], seed), random(&[3, 4], seed + 100));
        check.loss(&CrossEntropy::new(), &output, &array![3, 0, 1], Some(&weights))?;
        check.loss(&Mae::new(), &output, &targets, Some(&weights))?;
        check.loss(&Huber::new(), &output, &targets, None)?;
        check.loss(&Quartic(4.0), &output, &targets, None)?;
        let wrong = check.loss(&Quartic(4.2), &output, &targets, None);
        assert_eq!(culprit(wrong).0, "gradient of `output`");
    }
    Ok(())
}

#[test]
fn networks_pass_despite_their_kinks() -> Result<()> {
    for seed in 0..10 {
        let x = random(&[8, 6], seed).into_dimensionality::<Ix2>().unwrap();
        let plain = Network::mlp(&[6, 24, 16, 3]).seed(seed);
        for builder in [plain.clone(), plain.normalization(Normalization::Batch).dropout(0.2)] {
            GradientCheck::new().network(&builder.build()?, &[("input", &x)])?;
        }
    }
    Ok(())
}

#[test]
fn a_wrong_layer_shows_in_a_network() -> Result<()> {
    let chain = Network::sequential(&[3]).layer(Linear::new(3, 4));
    let net =
        chain.layer_named("curve", parabola(Fault::Weight)).layer(Linear::new(4, 2)).build()?;
    let result = GradientCheck::new().network(&net, &[("input", &random(&[5, 3], 2))]);
    assert_eq!(culprit(result), ("gradient of `curve.weight`".into(), 0, 3));
    Ok(())
}

#[test]
fn indices_can_be_skipped() -> Result<()> {
    let check = |name| {
        GradientCheck::new().skip(name).layer(Embedding::new(5, 3), &[&array![[4, 0], [1, 4]]])
    };
    assert!(matches!(check("indices"), Err(Error::UnknownName { .. })));
    check("input0")
}

#[test]
fn settings_out_of_range_are_refused() {
    let new = GradientCheck::new;
    for check in [new().step(0.0), new().tolerance(f32::NAN), new().elements(0)] {
        let result = check.layer(Activation::Tanh, &[&random(&[2, 2], 0)]);
        assert!(matches!(result, Err(Error::Setting { .. })), "{result:?}");
    }
}
