//! A data set matched to a network, and the batches gathered from it.

mod batch;
mod field;
mod matching;
mod staging;
mod weights;

use std::sync::Arc;

pub(super) use batch::{Batch, BatchRows};
pub(super) use field::{BatchField, Masking};
use matching::{input_fields, places};

use crate::array::{AnyArray, Lengths, RowSelection};
use crate::data::{Dataset, Values, check_values};
use crate::error::Result;
use crate::graph::Wiring;
use crate::loss::{Link, check_weights};
use crate::memory::lengthen;
use crate::random::Key;
use crate::threads::Threads;

pub(super) struct DataLoader<'d> {
    pub data: &'d Dataset<'d>,
    pub wiring: Arc<Wiring>,
    /// The network's inputs, then the targets, then any weights of the positions, then any of the rows.
    pub fields: Vec<BatchField<'d>>,
    /// The output that each target is for. Those after the data set's own have no values.
    pub outputs: Vec<usize>,
    /// What the losses of each target take its output for.
    pub links: Vec<Option<Link>>,
    /// The lengths that were declared for each field that a source writes.
    source_lengths: Vec<Option<Lengths<'d>>>,
    /// The places of the two kinds of weights among the fields.
    position_weights: Option<usize>,
    pub row_weights: Option<usize>,
}

impl<'d> DataLoader<'d> {
    /// Returns the output that each of a data set's targets is for.
    pub fn targeted_outputs(data: &Dataset<'_>, wiring: &Wiring) -> Result<Vec<usize>> {
        places("targets", &data.targets, 0..wiring.outputs.len(), |name| wiring.output(name))
    }

    /// Matches a data set to a network. `outputs` starts with the targeted ones.
    pub fn new(
        data: &'d Dataset<'d>,
        wiring: &Arc<Wiring>,
        outputs: Vec<usize>,
        links: Vec<Option<Link>>,
    ) -> Result<Self> {
        let mut fields = input_fields(data, wiring)?;
        for (target, &output) in data.targets.iter().zip(&outputs) {
            fields.push(BatchField::of_target(&wiring.outputs[output], target, &fields, wiring)?);
        }
        let written = fields.iter().filter(|_| data.source.is_some());
        let source_lengths = written.map(BatchField::lengths).collect();
        let empty = BatchField::plain("a penalty", None, &[0])?;
        fields.resize(wiring.inputs.len() + outputs.len(), empty);

        let weights = data.weights.as_deref().map(|weights| weights as &dyn AnyArray);
        let mut position_weights = None;
        let mut row_weights = None;
        if let Some(array) =
            weights.filter(|array| array.extents()[1..].iter().product::<usize>() > 1)
        {
            let trimmed =
                array.lengths().filter(|_| fields.iter().any(|field| field.trimmed.is_some()));
            position_weights = Some(fields.len());
            let mut field = BatchField::plain("weights", weights, &array.extents()[1..])?;
            field.trimmed = trimmed;
            fields.push(field);
        }
        let weights = weights.filter(|_| position_weights.is_none());
        if weights.is_some() || data.source.is_some() || !data.augmentations.is_empty() {
            row_weights = Some(fields.len());
            fields.push(BatchField::plain("weights", weights, &[])?);
        }
        Ok(Self {
            data,
            wiring: Arc::clone(wiring),
            fields,
            outputs,
            links,
            source_lengths,
            position_weights,
            row_weights,
        })
    }

    /// Returns a loader of the values as the data set holds them, whatever the network has learned.
    pub fn as_given(&self) -> Self {
        Self {
            wiring: Arc::clone(&self.wiring),
            fields: self.fields.iter().map(BatchField::as_given).collect(),
            outputs: self.outputs.clone(),
            links: self.links.clone(),
            source_lengths: self.source_lengths.clone(),
            ..*self
        }
    }

    /// Returns the place of target number `target` among the fields.
    pub fn target_field(&self, target: usize) -> usize {
        self.wiring.inputs.len() + target
    }

    pub fn is_own_place(&self, target: usize) -> bool {
        self.data.targets.get(target).is_some_and(|own| matches!(own.values, Values::OwnPlace))
    }

    pub fn weights<'b>(&self, batch: &'b Batch) -> Option<&'b [f32]> {
        self.row_weights.map(|field| batch.fields[field].values.values())
    }

    /// Tells whether the positions of a target have weights of their own.
    pub fn weighs_positions(&self, target: usize) -> bool {
        let is_given = self.position_weights.is_some() && target < self.data.targets.len();
        let field = &self.fields[self.target_field(target)];
        is_given || field.lengths().is_some() || field.is_partial
    }

    /// Gives `batch` the shapes that hold the longest of these rows.
    pub fn fit_shapes(&self, batch: &mut Batch, rows: &RowSelection<'_>) -> Result<()> {
        lengthen(&mut batch.fields, self.fields.len());
        batch.spans.clear();
        for (field, gathered) in self.fields.iter().zip(&mut batch.fields) {
            gathered.example = match field.trimmed {
                Some(lengths) => field.example.with_extent(0, lengths.longest(rows))?,
                None => field.example,
            };
            gathered.fixed.clone_from(&field.fixed);
            let start = batch.spans.last().map_or(0, |span| span.end);
            batch.spans.push(start..start.saturating_add(gathered.example.elements()));
        }
        Ok(())
    }

    /// Reads these rows into a batch whose shapes fit them, scaled and checked. `epoch` is the key of
    /// a training epoch.
    pub fn gather(
        &self,
        batch: &mut Batch,
        rows: &RowSelection<'_>,
        epoch: Option<Key>,
        threads: Threads,
    ) -> Result<()> {
        let staged =
            self.data.source.is_some() || epoch.is_some() && !self.data.augmentations.is_empty();
        if staged {
            self.stage(batch, rows, epoch, threads)?;
        }
        let example_len = batch.example_len();
        for ((field, span), gathered) in self.fields.iter().zip(&batch.spans).zip(&mut batch.fields)
        {
            let subject = format_args!("a batch of {}", field.subject);
            let values = gathered.values.resize(rows.len().saturating_mul(span.len()), subject)?;
            match field.array {
                _ if staged => {
                    let examples = batch.staged.values().chunks_exact(example_len);
                    let rows = values.chunks_exact_mut(span.len().max(1)).zip(rows.iter());
                    for ((to, row), example) in rows.zip(examples) {
                        to.copy_from_slice(&example[span.clone()]);
                        field.scale_staged(row, to, &mut batch.exact)?;
                    }
                }
                Some(_) => {
                    threads.try_for_rows(
                        rows.len(),
                        field.work_of_row(span.len()),
                        &mut *values,
                        |part, to| {
                            field.read_in_epoch(epoch, rows.part(part), field.scaling.as_ref(), to)
                        },
                    )?;
                }
                None => field.read(rows.clone(), None, values)?,
            }
            if staged || field.array.is_some_and(|array| !array.is_in_memory()) {
                check_values(&field.subject, rows, values, field.is_partial)?;
            }
        }
        let mut weights = self
            .position_weights
            .into_iter()
            .chain(self.row_weights)
            .map(|field| &batch.fields[field]);
        let checked =
            weights.try_for_each(|own| check_weights(own.values.values(), own.example.elements()));
        checked.map_err(|error| error.map_row(|row| rows.get(row)))
    }
}
