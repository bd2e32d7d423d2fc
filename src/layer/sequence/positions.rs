//! Telling each step of a sequence where it stands.

use std::ops::Range;

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::kernels::{ELEMENT_WORK, each};
use crate::layer::sequence::mask;
use crate::layer::{
    Backward, Forward, Layer, Operand, Param, Properties, Record, Stepping, WEIGHT, basics, record,
};
use crate::memory::{Buffer, Sink};
use crate::onnx::Setting::Int;
use crate::onnx::{Element, OnnxOperands, Program};
use crate::param::Init;
use crate::threads::Borders;

/// The slowest sinusoid turns by about one radian in this many steps.
const BASE: f32 = 10_000.0;

/// Adds to each step of (B, T, C) a vector that depends on its place. T may differ from batch to batch,
/// and in generation the places go on from those in the cache.
///
/// A second input is a (B, T) mask. The steps that it keeps then count only each other, so a sequence
/// gets the same positions wherever its padding lies.
#[derive(Clone, Debug)]
pub struct Positions {
    /// Sinusoidal positions have no parameter.
    params: Vec<Param>,
}

impl Positions {
    /// Makes positions that are the rows of a learned `weight`, for up to `length` steps. They start
    /// standard normal, as an `nn.Embedding` does.
    pub fn learned(length: usize, width: usize) -> Self {
        Self { params: vec![Param::new("weight", &[length, width], Init::Normal(1.0))] }
    }

    /// Makes the fixed positions of the first transformer, for any number of steps. Features `2i` and
    /// `2i + 1` get the sine and the cosine of `step / 10000^(2i / C)`.
    pub fn sinusoidal() -> Self {
        Self { params: Vec::new() }
    }

    /// Sets how learned positions start.
    pub fn init(mut self, init: Init) -> Self {
        self.params.iter_mut().for_each(|weight| weight.init = init);
        self
    }

    /// Returns the vectors of these places, one after another.
    fn table<'a>(
        &'a self,
        places: Range<usize>,
        width: usize,
        scratch: &'a mut Buffer,
    ) -> Result<&'a [f32]> {
        if let Some(weight) = self.params.first() {
            return Ok(&weight.values()[places.start * width..places.end * width]);
        }
        let table = scratch.resize(places.len() * width, "the positions")?;
        write_sinusoids(table, width, places.start);
        Ok(table)
    }
}

/// Checks that a sequence of so many steps has a position for each.
pub(crate) fn check_positions(steps: usize, positions: usize) -> Result<()> {
    if steps <= positions {
        return Ok(());
    }
    let expected = format!("at most {positions} steps, which is as many as there are positions");
    Err(Error::shape("length", expected, steps))
}

/// Writes `x` plus its positions for one sequence, which has had `lag` hidden steps before. The table
/// starts at the place that its first step has if the mask keeps it.
fn add_positions(y: &mut [f32], x: &[f32], table: &[f32], mask: Option<&[f32]>, lag: usize) {
    let Some(mask) = mask else { return each!(y, [x, table] => x + table) };
    let width = y.len() / mask.len();
    let rows = y.chunks_exact_mut(width).zip(x.chunks_exact(width));
    for (place, (y, x)) in places(mask, lag).zip(rows) {
        let position = &table[place * width..];
        each!(y, [x, position] => x + position);
    }
}

/// Returns the place of each step of one example, after `lag` steps that were all hidden. A hidden
/// step has the place that it would have without a mask, as in transformers.
fn places(mask: &[f32], mut lag: usize) -> impl Iterator<Item = usize> {
    (lag..).zip(mask).map(move |(step, &kept)| {
        if kept == 0.0 {
            lag += 1;
            return step;
        }
        step - lag
    })
}

/// Appends the operators for the [`places`] of every example.
fn export_places(onnx: &mut Program, mask: &str, steps: &str) -> String {
    let axis = onnx.integer(1);
    let kept = onnx.cast(mask, Element::Bool);
    let kept_before = onnx.op_with("CumSum", &[mask, &axis], [("exclusive", Int(1))]);
    let kept_before = onnx.cast(&kept_before, Element::Int64);
    onnx.op("Where", &[&kept, &kept_before, steps])
}

/// Returns the radians that a pair of features turns from one step to the next.
pub(super) fn frequency(base: f32, pair: usize, width: usize) -> f64 {
    f64::from(base).powf(-2.0 * pair as f64 / width as f64)
}

fn write_sinusoids(table: &mut [f32], width: usize, first_step: usize) {
    for pair in 0..width.div_ceil(2) {
        let frequency = frequency(BASE, pair, width);
        for (step, row) in (first_step..).zip(table.chunks_exact_mut(width)) {
            let wave = <[f64; 2]>::from((step as f64 * frequency).sin_cos());
            row[2 * pair..].iter_mut().zip(wave).for_each(|(feature, wave)| *feature = wave as f32);
        }
    }
}

/// Appends the operators for the [`frequency`] of each pair of features, as doubles.
pub(super) fn export_frequencies(onnx: &mut Program, base: f32, width: &str) -> String {
    let [zero, two] = [0, 2].map(|number| onnx.integer(number));
    let evens = onnx.op("Range", &[&zero, width, &two]);
    let [evens, width] = [&evens, width].map(|x| onnx.cast(x, Element::Double));
    let exponents = onnx.op("Div", &[&evens, &width]);
    let slowest = onnx.double(f64::from(base).recip());
    onnx.op("Pow", &[&slowest, &exponents])
}

/// Appends the operators for the sine and the cosine of each step's angle at each frequency.
pub(super) fn export_angles(onnx: &mut Program, frequencies: &str, steps: &str) -> [String; 2] {
    let steps = onnx.unsqueezed(steps, &[1]);
    // In f32, the angles of late steps would be wrong in their fourth digit after the point.
    let steps = onnx.cast(&steps, Element::Double);
    let angles = onnx.op("Mul", &[&steps, frequencies]);
    let turn = onnx.double(std::f64::consts::TAU);
    let angles = onnx.op_with("Mod", &[&angles, &turn], [("fmod", Int(1))]);
    let angles = onnx.cast(&angles, Element::Float);
    ["Sin", "Cos"].map(|kind| onnx.op(kind, &[&angles]))
}

impl Layer for Positions {
    basics!("Positions", params);

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let x = *mask::masked_input(inputs)?;
        let width = self.params.first().map(|weight| weight.shape()[1]);
        if x.len() != 3 || width.is_some_and(|width| width != x[2]) {
            let width = width.map_or("C".to_owned(), |width| width.to_string());
            return Err(Error::shape("input", format!("(B, T, {width})"), x));
        }
        mask::check_shape(inputs.get(1), &x[..2])?;
        check_positions(x[1], self.max_steps().unwrap_or(usize::MAX)).map(|()| x)
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        mask::INPUT_AND_MASK
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let node = pass.node;
        let x = node.sequences(0);
        let borders = node.borders(0);
        let mask = mask::read(&node, mask::second_input(node.inputs.len()))?;
        let mask_of = |sequence: usize| mask.map(|mask| &mask[borders.rows(sequence)]);
        let width = pass.shape[2];
        let scratch = &mut pass.scratch.work[0];
        let Some(caches) = &mut pass.caches else {
            let table = self.table(0..node.padded_shape(0)[1], width, scratch)?;
            let y = Sink::from(&mut *pass.output);
            node.parallel().for_groups(borders, width * ELEMENT_WORK, y, |sequence, y| {
                add_positions(y.values, x.of(sequence), table, mask_of(sequence), 0);
            });
            return Ok(());
        };
        for (sequence, rows) in borders.iter().enumerate() {
            // A cache counts the hidden steps, by which a sequence's places lag behind its steps.
            let mut lag = caches.last_state(sequence).map_or(0, |state| state[0] as usize);
            let past = caches.first_position(sequence);
            let table = self.table(past - lag..past + rows.len(), width, scratch)?;
            let y = &mut pass.output[rows.start * width..rows.end * width];
            add_positions(y, x.of(sequence), table, mask_of(sequence), lag);
            for &kept in mask_of(sequence).unwrap_or_default() {
                lag += usize::from(kept == 0.0);
                caches.push_state(sequence, &[lag as f32])?;
            }
        }
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let dy = pass.output_gradient;
        let borders = pass.node.borders(0);
        let width = pass.output.shape[2];
        let mask = mask::read(&pass.node, mask::second_input(pass.node.inputs.len()))?;
        // Padding at the end moves no step from its place.
        let is_padded_at_end = |mask: &[f32]| mask.is_sorted_by(|earlier, later| earlier >= later);
        let mask = mask.filter(|mask| !borders.iter().all(|rows| is_padded_at_end(&mask[rows])));
        if let Some(dw) = pass.sinks.param(WEIGHT) {
            let dw = dw.into_sum();
            match (mask, borders) {
                (None, Borders::Even { rows, .. }) => {
                    parallel.add_rows(&mut dw[..rows * width], dy)
                }
                (None, Borders::Listed(_)) => {
                    for rows in borders.iter() {
                        let dy = &dy[rows.start * width..rows.end * width];
                        each!(Sink::adding_to(&mut dw[..dy.len()]), [dy] => dy);
                    }
                }
                (Some(mask), _) => {
                    let places = borders.iter().flat_map(|rows| places(&mask[rows], 0));
                    for (place, dy) in places.zip(dy.chunks_exact(width)) {
                        each!(Sink::adding_to(&mut dw[place * width..][..width]), [dy] => dy);
                    }
                }
            }
        }
        if let Some(dx) = pass.sinks.input(0) {
            each!(dx, [dy] => dy);
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().max_steps(self.max_steps())
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Cached
    }

    fn record(&self) -> Result<Record> {
        match self.params.first().map(Param::shape) {
            Some(shape) => {
                Record::new(&LearnedPositionsRecord { length: shape[0], width: shape[1] })
            }
            None => Record::new(&SinusoidalPositionsRecord),
        }
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        let zero = onnx.integer(0);
        let count = onnx.extent(x, 1);
        let steps = onnx.range(&zero, &count);
        let places = node.inputs.get(1).map(|mask| export_places(onnx, mask, &steps));
        let positions = match node.params.first() {
            Some(weight) => onnx.op("Gather", &[weight, places.as_ref().unwrap_or(&steps)]),
            None => {
                let width = onnx.extent(x, 2);
                let frequencies = export_frequencies(onnx, BASE, &width);
                let waves = export_angles(onnx, &frequencies, &steps)
                    .map(|wave| onnx.unsqueezed(&wave, &[2]));
                let pairs = onnx.joined(&[&waves[0], &waves[1]], 2);
                // An odd width has no room for its last cosine.
                let rows = onnx.reshaped(&pairs, &[0, -1]);
                let features = onnx.range(&zero, &width);
                let table = onnx.op_with("Gather", &[&rows, &features], [("axis", Int(1))]);
                match places {
                    Some(places) => onnx.op("Gather", &[&table, &places]),
                    None => table,
                }
            }
        };
        Ok(onnx.op("Add", &[x, &positions]))
    }
}

impl Positions {
    fn max_steps(&self) -> Option<usize> {
        self.params.first().map(|weight| weight.shape()[0])
    }
}

record! {
    LearnedPositionsRecord("learned_positions") {
        length: usize,
        width: usize,
    } => Positions::learned(length, width)
}

record!(SinusoidalPositionsRecord("sinusoidal_positions") => Positions::sinusoidal());
