//! A layer that looks at earlier steps, and so keeps a cache when it generates.

use std::ops::Range;

use gemmnet::layer::{
    Backward, BackwardReads, Forward, Layer, LayerRecord, Properties, Record, Sink, Stepping,
};
use gemmnet::onnx::{OnnxOperands, Program};
use gemmnet::{Error, Result, Shape};
use serde::{Deserialize, Serialize};

/// Copying a value takes about as long as this many multiplications.
const WORK_PER_VALUE: usize = 8;

/// Gives each step of (B, T, C) the values of the step before it, and the first step zeros.
#[derive(Clone, Serialize, Deserialize)]
pub struct TokenShift;

impl LayerRecord for TokenShift {
    const NAME: &'static str = "own_layers.token_shift";

    fn into_layer(self) -> Result<impl Layer + Clone> {
        Ok(self)
    }
}

impl Layer for TokenShift {
    fn kind(&self) -> &'static str {
        "TokenShift"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        match inputs {
            [x] if x.len() == 3 => Ok(*x),
            _ => Err(Error::shape("input", "(B, T, C)", format!("{inputs:?}"))),
        }
    }

    // Sequences may be packed without their padding, so only the borders say where each one lies.
    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let x = pass.node.sequences(0);
        let borders = pass.node.borders(0);
        let width = pass.shape[2];
        let caches = pass.caches.as_ref();
        let y = Sink::from(&mut *pass.output);
        parallel.for_groups(borders, width * WORK_PER_VALUE, y, |sequence, y| {
            let (first, later) = y.values.split_at_mut(width);
            match caches.and_then(|caches| caches.last_state(sequence)) {
                Some(before) => first.copy_from_slice(before),
                None => first.fill(0.0),
            }
            later.copy_from_slice(&x.of(sequence)[..later.len()]);
        });
        if let Some(caches) = &mut pass.caches {
            for sequence in 0..borders.groups() {
                for step in x.of(sequence).chunks_exact(width) {
                    caches.push_state(sequence, step)?;
                }
            }
        }
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let borders = pass.node.borders(0);
        let width = pass.output.shape[2];
        let dy = pass.output_gradient;
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        parallel.for_groups(borders, width * WORK_PER_VALUE, dx, |sequence, dx| {
            let steps = borders.rows(sequence);
            let later = &dy[(steps.start + 1) * width..steps.end * width];
            dx.into_sum().iter_mut().zip(later).for_each(|(dx, dy)| *dx += dy);
        });
        Ok(())
    }

    fn keeps_rows_apart(&self) -> bool {
        true
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().backward_reads(BackwardReads::Nothing)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Cached
    }

    fn record(&self) -> Result<Record> {
        Record::new(self)
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let one_step_in_front = onnx.integers(&[0, 1, 0, 0, 0, 0]);
        let padded = onnx.op("Pad", &[node.inputs[0], &one_step_in_front]);
        let all_but_the_last = Range { start: 0, end: -1 };
        Ok(onnx.sliced(&padded, 1, all_but_the_last))
    }
}
