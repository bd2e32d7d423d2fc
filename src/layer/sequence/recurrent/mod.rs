//! Recurrent layers. `products` has their matrix products, and `cell` what happens between those.

mod cell;
mod export;
mod products;
mod sweep;

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::sequence::mask;
use crate::layer::{
    AxisEffect, Backward, Forward, Layer, Operand, Operands, Param, Properties, Record, Stepping,
    basics, delegate_layer, record,
};
use crate::onnx::{OnnxOperands, Program};
use crate::param::Init;
pub(crate) use cell::Cell;
use sweep::{Sweep, Trace};

/// Long short-term memory, as one layer of `nn.LSTM(batch_first=True)`. It takes (B, T, in) and gives the
/// hidden state after every step, as (B, T, directions · hidden).
///
/// Two more inputs may follow, in this order. One is a (B, T) mask: a step where it is 0 gives zeros and
/// leaves the state alone, as in a packed sequence. The other is the first state, as
/// (B, 2, directions · hidden) for h and c. For the last state, add the layer with
/// [`GraphBuilder::recurrent`](crate::network::GraphBuilder::recurrent).
///
/// The parameters are `weight_ih_l0`, `weight_hh_l0`, `bias_ih_l0` and `bias_hh_l0`.
#[derive(Clone, Debug)]
pub struct Lstm(Recurrent);

/// Gated recurrent units, as one layer of `nn.GRU(batch_first=True)`. It is used as an [`Lstm`] is, except
/// that its state is (B, 1, directions · hidden).
#[derive(Clone, Debug)]
pub struct Gru(Recurrent);

delegate_layer!(Lstm, Gru);

/// A layer that carries a state from step to step. Only [`Lstm`] and [`Gru`] implement it.
pub trait RecurrentLayer: Layer + Clone + IntoRecurrent {}

/// This trait is public in name only, which seals [`RecurrentLayer`].
#[doc(hidden)]
pub trait IntoRecurrent {
    fn into_recurrent(self) -> Recurrent;
}

macro_rules! constructors {
    ($($name:ident),*) => {$(
        impl $name {
            /// Makes a layer that reads forward. Its parameters start uniform within `±1 / √hidden`.
            pub fn new(inputs: usize, hidden: usize) -> Self {
                Self(Recurrent::new(Cell::$name, inputs, hidden, false))
            }

            /// Also reads each sequence from its last real step to its first, with parameters whose
            /// names end in `_reverse`. That direction gives the second half of the features.
            pub fn bidirectional(self) -> Self {
                Self(Recurrent::new(Cell::$name, self.0.inputs, self.0.hidden, true))
            }
        }

        impl RecurrentLayer for $name {}

        impl IntoRecurrent for $name {
            fn into_recurrent(self) -> Recurrent {
                self.0
            }
        }
    )*};
}
constructors!(Lstm, Gru);

/// An LSTM or a GRU. This type is public in name only.
#[derive(Clone, Debug)]
pub struct Recurrent {
    cell: Cell,
    inputs: usize,
    hidden: usize,
    /// Whether the last state follows the steps of the output, as if it were more of them.
    appends_state: bool,
    /// Each direction has [`PARAMS`] of these.
    params: Vec<Param>,
}

const PARAMS: usize = 4;

/// The places of the inputs that may be left out.
#[derive(Clone, Copy)]
struct Places {
    mask: Option<usize>,
    state: Option<usize>,
}

impl Places {
    /// Tells a mask from a state by its two axes.
    fn of(count: usize, rank: impl Fn(usize) -> usize) -> Self {
        let mask = (count > 2 || count == 2 && rank(1) != 3).then_some(1);
        Self { mask, state: (count > 1 + usize::from(mask.is_some())).then(|| count - 1) }
    }

    fn in_pass(node: &Operands<'_>) -> Self {
        Self::of(node.inputs.len(), |index| node.input(index).shape.len())
    }
}

impl Recurrent {
    pub(crate) fn new(cell: Cell, inputs: usize, hidden: usize, bidirectional: bool) -> Self {
        let rows = hidden.saturating_mul(cell.gates());
        let init = Init::Uniform((hidden as f32).sqrt().recip());
        let shapes: [(_, &[usize]); PARAMS] = [
            ("weight_ih", &[rows, inputs]),
            ("weight_hh", &[rows, hidden]),
            ("bias_ih", &[rows]),
            ("bias_hh", &[rows]),
        ];
        let suffixes = ["", "_reverse"].into_iter().take(1 + usize::from(bidirectional));
        let params = suffixes.flat_map(|suffix| {
            shapes.map(|(name, shape)| Param::new(&format!("{name}_l0{suffix}"), shape, init))
        });
        Self { cell, inputs, hidden, appends_state: false, params: params.collect() }
    }

    pub(crate) fn appending_state(self, appends_state: bool) -> Self {
        Self { appends_state, ..self }
    }

    /// Returns the number of vectors in the state: h, and for an LSTM also c.
    pub(crate) fn state_parts(&self) -> usize {
        self.cell.state_parts()
    }

    fn appended_steps(&self) -> usize {
        if self.appends_state { self.state_parts() } else { 0 }
    }

    fn directions(&self) -> usize {
        self.params.len() / PARAMS
    }

    fn sweep<'a>(&'a self, node: &Operands<'a>, direction: usize) -> Result<Sweep<'a>> {
        let shape = node.padded_shape(0);
        Ok(Sweep {
            layer: self,
            direction,
            examples: shape[0],
            steps: shape[1],
            borders: node.borders(0),
            mask: mask::read(node, Places::in_pass(node).mask)?,
            threads: node.mode.threads,
        })
    }
}

impl Layer for Recurrent {
    basics!();

    fn kind(&self) -> &'static str {
        match self.cell {
            Cell::Lstm => "LSTM",
            Cell::Gru => "GRU",
        }
    }

    fn params(&self) -> &[Param] {
        &self.params
    }

    fn params_mut(&mut self) -> &mut [Param] {
        &mut self.params
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        if !(1..=3).contains(&inputs.len()) {
            return Err(Error::shape(
                "inputs",
                "the steps, any mask and any first state",
                inputs.len(),
            ));
        }
        let (examples, steps) = match *inputs[0] {
            [examples, steps @ 1..=usize::MAX, width] if width == self.inputs => (examples, steps),
            _ => return Err(Error::shape("input", format!("(B, T, {})", self.inputs), inputs[0])),
        };
        let places = Places::of(inputs.len(), |index| inputs[index].len());
        mask::check_shape(places.mask.map(|place| &inputs[place]), &[examples, steps])?;
        let state = Shape::new(&[
            examples,
            self.state_parts(),
            self.hidden.saturating_mul(self.directions()),
        ])?;
        if let Some(found) = places.state.map(|place| inputs[place]).filter(|&found| found != state)
        {
            return Err(Error::shape("first state", state, found));
        }
        state.with_extent(1, steps + self.appended_steps())
    }

    fn operands(&self, inputs: &[Shape]) -> &[Operand] {
        match Places::of(inputs.len(), |index| inputs[index].len()).mask {
            Some(_) => &[Operand::Real("input"), Operand::Mask("mask"), Operand::Real("state")],
            None => &[Operand::Real("input"), Operand::Real("state")],
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let node = &pass.node;
        let len = self.sweep(node, 0)?.trace_len();
        let traces = pass.saved.resize(len.saturating_mul(self.directions()), "the gates")?;
        let given = Places::in_pass(node).state.map(|place| node.sequences(place));
        for (direction, trace) in traces.chunks_exact_mut(len).enumerate() {
            let sweep = self.sweep(node, direction)?;
            let mut trace = Trace::new(&sweep, trace);
            for (example, state) in
                trace.first_state().chunks_exact_mut(sweep.state_width()).enumerate()
            {
                match pass.caches.as_ref().and_then(|caches| caches.last_state(example)) {
                    Some(cached) => state.copy_from_slice(cached),
                    None => sweep.start(given.map(|given| given.of(example)), state),
                }
            }
            sweep.forward(
                node.input(0).values,
                &mut trace,
                pass.output,
                &mut pass.scratch.work[0],
            )?;
            if let Some(caches) = &mut pass.caches {
                sweep.remember(&trace, caches)?;
            }
        }
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let node = &pass.node;
        let len = pass.saved.values().len() / self.directions();
        for (direction, trace) in pass.saved.values_mut().chunks_exact_mut(len).enumerate() {
            let sweep = self.sweep(node, direction)?;
            let state = Places::in_pass(node).state;
            let trace = Trace::new(&sweep, trace);
            sweep.backward(&trace, pass.output_gradient, pass.scratch, &mut pass.sinks, state)?;
        }
        Ok(())
    }

    fn multiplications(&self, inputs: &[Shape]) -> u64 {
        let weights = self.params.iter().filter(|param| param.shape().len() == 2);
        let sizes =
            weights.map(|weight| weight.shape().iter().fold(1, |size, &n| n.saturating_mul(size)));
        let steps = inputs.first().map_or(0, |x| x.matrix().0);
        sizes.fold(0, usize::saturating_add).saturating_mul(steps) as u64
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().axes(AxisEffect::MakesFeatures)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        match self.directions() {
            _ if self.appends_state => Stepping::Mixed,
            1 => Stepping::Cached,
            _ => Stepping::BothWays,
        }
    }

    fn record(&self) -> Result<Record> {
        let Self { inputs, hidden, appends_state, .. } = *self;
        let bidirectional = self.directions() == 2;
        match self.cell {
            Cell::Lstm => Record::new(&LstmRecord { inputs, hidden, bidirectional, appends_state }),
            Cell::Gru => Record::new(&GruRecord { inputs, hidden, bidirectional, appends_state }),
        }
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        Ok(export::recurrent(self, onnx, node))
    }
}

record! {
    LstmRecord("lstm") {
        inputs: usize,
        hidden: usize,
        bidirectional: bool,
        appends_state: bool,
    } => Recurrent::new(Cell::Lstm, inputs, hidden, bidirectional).appending_state(appends_state)
}

record! {
    GruRecord("gru") {
        inputs: usize,
        hidden: usize,
        bidirectional: bool,
        appends_state: bool,
    } => Recurrent::new(Cell::Gru, inputs, hidden, bidirectional).appending_state(appends_state)
}
