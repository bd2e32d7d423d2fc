//! Learned positions of a picture's patches, for pictures of any size.

use super::Images;
use super::window::{Size2d, check_setting};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::kernels::{ELEMENT_WORK, each};
use crate::layer::{
    Backward, BackwardReads, Forward, Layer, Operand, Properties, Record, basics, exactly, record,
};
use crate::memory::Sink;
use crate::onnx::Setting::Text;
use crate::onnx::{OnnxOperands, Program};

const TOKENS: usize = 0;
const TABLE: usize = 1;
const PATCHES: usize = 2;
const OPERANDS: [Operand; 3] =
    [Operand::Real("tokens"), Operand::Real("table"), Operand::Shape("patches")];

/// The slope of the cubic kernel at distance 1, in PyTorch and in ONNX.
const SLOPE: f64 = -0.75;
/// A cubic blend takes so many places along each axis.
const TAPS: usize = 4;

/// Adds learned positions to the tokens of a vision transformer, and interpolates them if a picture
/// has another grid of patches than they were learned for.
///
/// | input | shape |
/// |---|---|
/// | a class token, and then a token for each patch, row by row | (B, 1 + H·W, C) |
/// | the table of positions, in the same order | (1, 1 + rows·columns, C) |
/// | the patches, of which only the shape is read | (B, any, H, W) |
///
/// The interpolation is `F.interpolate` with `mode="bicubic"` and `align_corners=False`.
#[derive(Clone, Copy, Debug)]
pub struct GridPositions {
    grid: [usize; 2],
}

impl GridPositions {
    /// Makes a layer for a table that was learned on so many rows and columns of patches.
    pub fn new(grid: impl Size2d) -> Self {
        Self { grid: grid.height_and_width() }
    }

    /// Calls `term` with each row of the table that a token's position blends, and its weight.
    fn for_terms(&self, patches: &Shape, token: usize, mut term: impl FnMut(usize, f32)) {
        let [rows, columns] = self.grid;
        if token == 0 || patches[2..] == self.grid {
            return term(token, 1.0);
        }
        let down = taps((token - 1) / patches[3], rows, patches[2]);
        let across = taps((token - 1) % patches[3], columns, patches[3]);
        for (row, row_weight) in down {
            for (column, column_weight) in across {
                term(1 + row * columns + column, (row_weight * column_weight) as f32);
            }
        }
    }
}

/// Returns the places and the weights that make `place`, on an axis that is resized `from` one extent
/// `to` another. Places beyond an end repeat the one at that end.
fn taps(place: usize, from: usize, to: usize) -> [(usize, f64); TAPS] {
    let centre = (place as f64 + 0.5) * from as f64 / to as f64 - 0.5;
    std::array::from_fn(|tap| {
        let source = centre.floor() - 1.0 + tap as f64;
        let x = (source - centre).abs();
        let weight = match x <= 1.0 {
            true => ((SLOPE + 2.0) * x - (SLOPE + 3.0)) * x * x + 1.0,
            false => (((x - 5.0) * x + 8.0) * x - 4.0) * SLOPE,
        };
        ((source.max(0.0) as usize).min(from - 1), weight)
    })
}

impl Layer for GridPositions {
    basics!("GridPositions");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        self.grid.iter().try_for_each(|&side| check_setting("grid", side, 1))?;
        let [tokens, table, patches] = exactly(inputs)?;
        let patches = Images::checked(&patches, 2)?;
        let count = |rows: usize, columns: usize| rows.saturating_mul(columns).saturating_add(1);
        let steps = count(patches.height, patches.width);
        if tokens.len() != 3 || tokens[1] != steps || tokens[2] == 0 {
            return Err(Error::shape("the tokens", format!("(B, {steps}, C)"), tokens));
        }
        let rows = count(self.grid[0], self.grid[1]);
        if *table != [1, rows, tokens[2]] {
            return Err(Error::shape("the table", format!("(1, {rows}, {})", tokens[2]), table));
        }
        Ok(tokens)
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &OPERANDS
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let x = pass.node.input(TOKENS).values;
        let table = pass.node.input(TABLE).values;
        let patches = pass.node.input(PATCHES).shape;
        let steps = pass.shape[1];
        let width = pass.shape[2];

        let positions = pass.scratch.work[0].resize(steps * width, "the positions")?;
        parallel.for_rows(
            steps,
            TAPS * width * ELEMENT_WORK,
            &mut *positions,
            |tokens, positions| {
                positions.fill(0.0);
                for (token, position) in tokens.zip(positions.chunks_exact_mut(width)) {
                    self.for_terms(patches, token, |row, weight| {
                        add_weighted(position, weight, &table[row * width..]);
                    });
                }
            },
        );

        let positions = &*positions;
        let len = positions.len();
        let y = Sink::from(&mut *pass.output);
        parallel.for_rows(pass.shape[0], len * ELEMENT_WORK, y, |pictures, y| {
            for (picture, y) in pictures.zip(y.rows(len)) {
                let x = &x[picture * len..];
                each!(y, [x, positions] => x + positions);
            }
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let dy = pass.output_gradient;
        if let Some(dx) = pass.sinks.input(TOKENS) {
            each!(dx, [dy] => dy);
        }
        let Some(table) = pass.sinks.input(TABLE).map(Sink::into_sum) else { return Ok(()) };
        let patches = pass.node.input(PATCHES).shape;
        let steps = pass.output.shape[1];
        let width = pass.output.shape[2];

        let positions = pass.scratch.work[0].resize(steps * width, "the positions' gradient")?;
        positions.fill(0.0);
        parallel.add_rows(positions, dy);
        for (token, position) in positions.chunks_exact(width).enumerate() {
            self.for_terms(patches, token, |row, weight| {
                add_weighted(&mut table[row * width..][..width], weight, position);
            });
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().backward_reads(BackwardReads::Nothing)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&GridPositionsRecord { grid: self.grid })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let [rows, columns] = self.grid.map(|side| side as i64);
        let of_class = onnx.sliced(node.inputs[TABLE], 1, 0..1);
        let grid = onnx.sliced(node.inputs[TABLE], 1, 1..i64::MAX);
        let grid = onnx.reshaped(&grid, &[1, rows, columns, -1]);
        let grid = onnx.permuted(&grid, &[0, 3, 1, 2]);

        let [own, patches] = [&grid, node.inputs[PATCHES]].map(|x| onnx.op("Shape", &[x]));
        let channels = onnx.sliced(&own, 0, 0..2);
        let sides = onnx.sliced(&patches, 0, 2..4);
        let sizes = onnx.joined(&[&channels, &sides], 0);
        // Resize measures from the centres of pixels by default, and two of its inputs are optional.
        let grid = onnx.op_with("Resize", &[&grid, "", "", &sizes], [("mode", Text("cubic"))]);

        let of_patches = onnx.reshaped(&grid, &[0, 0, -1]);
        let of_patches = onnx.permuted(&of_patches, &[0, 2, 1]);
        let positions = onnx.joined(&[&of_class, &of_patches], 1);
        Ok(onnx.op("Add", &[node.inputs[TOKENS], &positions]))
    }
}

/// Adds to `sums` the first of these values, times a weight.
fn add_weighted(sums: &mut [f32], weight: f32, values: &[f32]) {
    each!(Sink::adding_to(sums), [values] => weight * values);
}

record!(GridPositionsRecord("grid_positions") { grid: [usize; 2] } => GridPositions { grid });
