//! Applying an optimizer to a network's parameters.

use std::ops::Range;

use ndarray::ArrayViewMut2;

use super::state::ParamState;
use super::tables::{Arrays, RowGradients, step_all_rows, step_some_rows};
use super::{Optimizer, Sealed, Update};
use crate::blas::{MatrixMut, Product, UPDATE_WORK};
use crate::error::{Error, Result, require};
use crate::kernels::first_beyond;
use crate::memory::{Buffer, aligned, as_matrix};
use crate::param::{Gradients, NumberedParams, Param, ParamGradient, Role};
use crate::threads::Threads;

/// Where a parameter's gradient comes from.
pub(crate) enum Gradient<'a> {
    Stored(&'a ParamGradient),
    /// Only these values are to be updated, by an elementwise optimizer.
    Part(&'a ParamGradient, Range<usize>),
    /// It is not computed yet: each tile goes straight into an elementwise optimizer.
    Streamed(Product<'a>),
}

pub(crate) fn check_settings(optimizer: &(impl Optimizer + ?Sized)) -> Result<()> {
    let state = optimizer.state();
    require::non_negative("learning rate", state.learning_rate)
        .and_then(|()| require::non_negative("weight decay", state.l2_decay))
        .and_then(|()| require::non_negative("L1 decay", state.l1_decay))
        .and_then(|()| optimizer.check())
        .map_err(|error| error.within(state.name))
}

/// Checks the optimizer against the network and makes its moments.
pub(crate) fn prepare(
    optimizer: &mut (impl Optimizer + ?Sized),
    network: &mut dyn NumberedParams,
) -> Result<()> {
    check_settings(optimizer)?;
    let state = optimizer.state_mut();
    let count = network.full_names().len();
    let foreign = || Error::invalid("this optimizer holds the moments of a different network");
    if state.param_states.is_empty() {
        state.param_states.resize_with(count, ParamState::default);
    } else if state.param_states.len() != count {
        return Err(foreign());
    }
    for (index, ParamState { moments, .. }) in state.param_states.iter_mut().enumerate() {
        let param = network.numbered_mut(index);
        let dim = param.stored_dim();
        if moments.iter().any(|moment| moment.dim() != dim) {
            return Err(foreign());
        }
        if param.is_trainable() {
            param.store_row_major()?;
            while moments.len() < state.moment_count {
                moments.push(aligned::zeros(dim)?);
            }
        }
    }
    Ok(())
}

pub(super) fn step(
    optimizer: &mut (impl Optimizer + ?Sized),
    network: &mut dyn NumberedParams,
    gradients: &Gradients,
    threads: Threads,
) -> Result<()> {
    let foreign = || Error::invalid("these gradients are not from a backward pass of this network");
    if network.full_names() != &*gradients.names {
        return Err(foreign());
    }
    let (limit, expected) = match optimizer.state().squares_gradient {
        true => (f32::MAX.sqrt(), "a finite value whose square the optimizer can hold in an f32"),
        false => (f32::MAX, "a finite value"),
    };
    for (index, (gradient, name)) in gradients.params.iter().zip(&*gradients.names).enumerate() {
        let values = gradient.written().unwrap_or_default();
        if gradient.dim != network.numbered_mut(index).stored_dim() {
            return Err(foreign());
        } else if let Some(at) = first_beyond(values, limit) {
            let subject = format!("gradient of `{name}`");
            return Err(Error::value(subject, gradient.place_of(at), expected, values[at]));
        }
    }
    prepare(optimizer, network)?;
    let rate = optimizer.learning_rate();
    for (index, gradient) in gradients.params.iter().enumerate() {
        update(
            optimizer,
            rate,
            index,
            network.numbered_mut(index),
            Gradient::Stored(gradient),
            threads,
        )?;
    }
    Ok(())
}

/// Steps parameter number `index`, after [`prepare`]. One that got no gradient stays as it is. It
/// fails only if a thread finds no memory for a tile.
pub(crate) fn update(
    optimizer: &mut (impl Optimizer + ?Sized),
    learning_rate: f32,
    index: usize,
    param: &mut Param,
    gradient: Gradient<'_>,
    threads: Threads,
) -> Result<()> {
    match (param.role, &gradient) {
        _ if param.frozen => {}
        (_, Gradient::Stored(stored)) if stored.writers == 0 => {}
        (Role::StepCounter, _) => param.value_mut().mapv_inplace(|steps| steps + 1.0),
        (Role::RunningAverage { momentum }, Gradient::Stored(observed)) => {
            let share = momentum / observed.writers as f32;
            let sums = observed.written();
            for (average, sum) in param.value_mut().iter_mut().zip(sums.unwrap_or_default()) {
                *average = (1.0 - momentum) * *average + share * sum;
            }
        }
        _ => {
            let mut state = std::mem::take(&mut optimizer.state_mut().param_states[index]);
            state.steps += 1;
            let mut copies = std::mem::take(&mut optimizer.state_mut().row_copies);
            let outcome =
                learn(optimizer, learning_rate, param, &mut state, &mut copies, gradient, threads);
            optimizer.state_mut().row_copies = copies;
            optimizer.state_mut().param_states[index] = state;
            return outcome;
        }
    }
    Ok(())
}

fn learn(
    optimizer: &(impl Optimizer + ?Sized),
    learning_rate: f32,
    param: &mut Param,
    state: &mut ParamState,
    row_copies: &mut Buffer,
    gradient: Gradient<'_>,
    threads: Threads,
) -> Result<()> {
    const ROW_MAJOR: &str = "`prepare` made it row-major";
    let learning_rate = learning_rate * param.learning_rate_multiplier;
    let decays = optimizer.state().decays_vectors || param.shape().len() > 1;
    let decay_multiplier = if decays { param.decay_multiplier } else { 0.0 };
    let step = state.steps;
    let is_elementwise = optimizer.is_elementwise(Sealed);
    let is_sparse = is_elementwise
        && optimizer.state().skips_idle_rows(decay_multiplier)
        && matches!(gradient, Gradient::Stored(stored) if stored.stored_rows().is_some());
    let apply = |gradient: &[f32],
                 value: ArrayViewMut2<'_, f32>,
                 moments: &mut [ArrayViewMut2<'_, f32>]| {
        let gradient = as_matrix(gradient, value.dim());
        let value = value.reborrow();
        optimizer.update(Update {
            value,
            gradient,
            moments,
            learning_rate,
            decay_multiplier,
            step,
            is_sparse,
        });
    };
    if !is_elementwise && let Gradient::Stored(stored) = &gradient {
        let mut moments: Vec<_> =
            state.moments.iter_mut().map(|moment| moment.view_mut()).collect();
        apply(stored.whole()?, param.value_mut(), &mut moments);
        return Ok(());
    }

    let apply_to_tile =
        |gradient: &[f32], value: MatrixMut<'_>, moments: [Option<MatrixMut<'_>>; 2]| match moments
            .map(|moment| moment.map(MatrixMut::into_view))
        {
            [Some(first), Some(second)] => apply(gradient, value.into_view(), &mut [first, second]),
            [first, _] => apply(gradient, value.into_view(), { first }.as_mut_slice()),
        };
    let was_finite = state.finite_at.take() == Some(param.revision);
    let value = param.value_mut().into_slice().expect(ROW_MAJOR);
    let mut moments =
        state.moments.iter_mut().map(|moment| moment.as_slice_mut().expect(ROW_MAJOR));
    let moments = [moments.next(), moments.next()];
    let (stored, part) = match gradient {
        Gradient::Streamed(product) => {
            return product.stream(threads, value, moments, apply_to_tile);
        }
        Gradient::Stored(stored) => (stored, 0..value.len()),
        Gradient::Part(stored, part) => (stored, part),
    };
    let apply_to_run = |gradient: &[f32], arrays: Arrays<'_>| {
        let (value, moments) = arrays;
        let row = |values| MatrixMut::new(values, (1, gradient.len()));
        apply_to_tile(gradient, row(value), moments.map(|moment| moment.map(row)));
    };
    let values = stored.written().unwrap_or_default();
    match stored.stored_rows() {
        Some(rows) if is_sparse => {
            let gradient = RowGradients { rows, values, width: stored.dim.1 };
            let rows_are_finite =
                step_some_rows(gradient, (value, moments), row_copies, apply_to_run)?;
            state.finite_at = (was_finite && rows_are_finite).then_some(param.revision);
        }
        Some(_) => step_all_rows(threads, stored, (value, moments), apply_to_run),
        None => {
            let values = &values[part.clone()];
            let arrays =
                (&mut value[part.clone()], moments.map(|moment| Some(&mut moment?[part.clone()])));
            threads.for_rows(values.len(), UPDATE_WORK, arrays, |span, arrays| {
                apply_to_run(&values[span], arrays)
            });
        }
    }
    Ok(())
}
