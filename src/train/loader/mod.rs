//! A data set matched to a network, and the batches gathered from it.

mod field;

use std::ops::Range;
use std::sync::Arc;

pub(super) use field::BatchField;

use crate::array::{AnyArray, RowSelection, Shape, check_finite};
use crate::data::{Dataset, Example, Field, Values};
use crate::error::{Error, Result};
use crate::graph::{Supply, Wiring};
use crate::loss::{Link, check_weights};
use crate::memory::{Buffer, lengthen};
use crate::random::Key;
use crate::threads::Threads;

/// Fetching one value from main memory takes about as long as this many multiplications.
const GATHER_WORK: usize = 32;
/// A user's code is assumed to take this long for each value of an example.
const FILL_WORK: usize = 256;

/// The values of a training step's rows.
#[derive(Debug, Default)]
pub(super) struct Batch {
    /// There is one of these for each field of the [`DataLoader`].
    pub fields: Vec<Gathered>,
    /// Where each field lies in a staged example.
    spans: Vec<Range<usize>>,
    /// One example after another, for the user's code.
    staged: Buffer,
    /// One field of one example, not rounded to `f32`.
    exact: Vec<f64>,
}

/// The values of one field in one step.
#[derive(Debug, Default)]
pub(super) struct Gathered {
    /// The shape of each example, with its padding.
    pub example: Shape,
    pub values: Buffer,
    /// For targets of different lengths, the weight of each position, which is 0 for padding.
    pub position_weights: Buffer,
    /// The number of those weights in each example.
    pub positions: usize,
}

impl Gathered {
    pub fn rows(&self, rows: &Range<usize>) -> &[f32] {
        let width = self.example.elements();
        &self.values.values()[rows.start * width..rows.end * width]
    }
}

/// Some rows of a batch, lent to the inputs of one pass.
pub(super) struct BatchRows<'a> {
    pub batch: &'a Batch,
    pub rows: Range<usize>,
}

impl Supply for BatchRows<'_> {
    fn values(&self, input: usize) -> &[f32] {
        self.batch.fields[input].rows(&self.rows)
    }
}

pub(super) struct DataLoader<'d> {
    pub data: &'d Dataset<'d>,
    pub wiring: Arc<Wiring>,
    /// The network's inputs, then the targets, then any weights of the positions, then any of the rows.
    pub fields: Vec<BatchField<'d>>,
    /// The output that each target is for. Those after the data set's own have no values.
    pub outputs: Vec<usize>,
    /// What the losses of each target take its output for.
    pub links: Vec<Option<Link>>,
    /// The places of the two kinds of weights among the fields.
    position_weights: Option<usize>,
    pub row_weights: Option<usize>,
}

impl<'d> DataLoader<'d> {
    /// Returns the output that each of a data set's targets is for.
    pub fn targeted_outputs(data: &Dataset<'_>, wiring: &Wiring) -> Result<Vec<usize>> {
        places("targets", &data.targets, wiring.outputs.len(), |name| wiring.output(name))
    }

    /// Matches a data set to a network. `outputs` starts with the targeted ones.
    pub fn new(
        data: &'d Dataset<'d>,
        wiring: &Arc<Wiring>,
        outputs: Vec<usize>,
        links: Vec<Option<Link>>,
    ) -> Result<Self> {
        let mut fields = Vec::new();
        let inputs =
            places("inputs", &data.inputs, wiring.required_inputs(), |name| wiring.input(name))?;
        for (index, input) in wiring.inputs.iter().enumerate() {
            let field = inputs.iter().position(|&place| place == index);
            let array = field.and_then(|field| data.inputs[field].array());
            let like = input.like.and_then(|node| wiring.input_at(node));
            fields.push(match (array, input.default.zip(like)) {
                (None, Some((default, like))) => {
                    BatchField::of_default(input, default, &fields[like])
                }
                _ => BatchField::of_input(input, data, array)?,
            });
        }
        wiring.check_named_axes(|place| fields[place.input].example.get(place.axis).copied())?;
        for (target, &output) in data.targets.iter().zip(&outputs) {
            fields.push(BatchField::of_target(&wiring.outputs[output], target, &fields, wiring)?);
        }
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
        is_given || self.fields[self.target_field(target)].lengths().is_some()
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
        let example_len = batch.spans.last().map_or(0, |span| span.end);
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
                        span.len() * GATHER_WORK,
                        &mut *values,
                        |part, to| field.read(rows.part(part), field.scaling.as_ref(), to),
                    )?;
                }
                None => field.read(rows.clone(), None, values)?,
            }
            if staged || field.array.is_some_and(|array| !array.is_in_memory()) {
                check_finite(&field.subject, rows, values)?;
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

    /// Leaves out of a gathered batch the rows whose weight is 0, and lists the others in `kept`.
    pub fn drop_weightless(&self, batch: &mut Batch, rows: &RowSelection<'_>, kept: &mut Vec<u32>) {
        for (place, row) in rows.numbers().enumerate() {
            if self.weights(batch).is_some_and(|weights| weights[place] == 0.0) {
                continue;
            }
            for gathered in
                batch.fields[..self.fields.len()].iter_mut().filter(|_| place > kept.len())
            {
                let width = gathered.example.elements();
                gathered
                    .values
                    .values_mut()
                    .copy_within(place * width..(place + 1) * width, kept.len() * width);
            }
            kept.push(row);
        }
    }

    /// Gives each real position of a target its example's weight times its own, and its padding none.
    pub fn weigh_positions(&self, batch: &mut Batch, rows: &RowSelection<'_>) -> Result<()> {
        for target in (0..self.outputs.len()).filter(|&target| self.weighs_positions(target)) {
            let index = self.target_field(target);
            let field = &self.fields[index];
            let positions_of =
                |example: Shape| field.lengths().map_or(field.positions, |_| example[0]);
            let positions = positions_of(batch.fields[index].example);
            batch.fields[index].positions = positions;
            let mut buffer = std::mem::take(&mut batch.fields[index].position_weights);
            let position_weights =
                buffer.resize(rows.len() * positions, "the weights of a batch")?;
            for (place, weights) in position_weights.chunks_exact_mut(positions).enumerate() {
                let length =
                    field.lengths().map_or(positions, |lengths| lengths.of(rows.get(place)));
                let (real, padding) = weights.split_at_mut(length);
                real.fill(self.weights(batch).map_or(1.0, |weights| weights[place]));
                padding.fill(0.0);
                if let Some(given) = self.position_weights {
                    let own = batch.fields[given].rows(&(place..place + 1));
                    let count = self.fields[given].real_len(rows.get(place));
                    if count != length && count != positions_of(field.example) {
                        let expected = format!(
                            "one for each of the {length} positions of row {}",
                            rows.get(place)
                        );
                        return Err(Error::shape(
                            format_args!("the weights of {}", field.subject),
                            expected,
                            count,
                        ));
                    }
                    real.iter_mut().zip(own).for_each(|(weight, own)| *weight *= own);
                }
            }
            batch.fields[index].position_weights = buffer;
        }
        Ok(())
    }

    /// Runs the user's source and augmentations. Of several errors, that of the first row is kept.
    fn stage(
        &self,
        batch: &mut Batch,
        rows: &RowSelection<'_>,
        epoch: Option<Key>,
        threads: Threads,
    ) -> Result<()> {
        let spans = &batch.spans;
        let len = batch.spans.last().map_or(0, |span| span.end);
        let staged = batch.staged.resize(rows.len().saturating_mul(len), "a batch of examples")?;
        threads.try_for_rows(rows.len(), len.saturating_mul(FILL_WORK), staged, |part, staged| {
            let mut examples = part.zip(staged.chunks_exact_mut(len));
            examples
                .try_for_each(|(place, values)| self.fill(values, spans, rows.get(place), epoch))
        })
    }

    fn fill(
        &self,
        values: &mut [f32],
        spans: &[Range<usize>],
        row: usize,
        epoch: Option<Key>,
    ) -> Result<()> {
        for (field, span) in self.fields.iter().zip(spans) {
            field.read(RowSelection::Span(row..row + 1), None, &mut values[span.clone()])?;
        }
        let (inputs, targets) = spans[..spans.len() - 1].split_at(self.wiring.inputs.len());
        let mut example = Example {
            row,
            seed: 0,
            training: epoch.is_some(),
            values,
            inputs,
            targets,
            position_weights: self.position_weights.map(|field| spans[field].clone()),
            links: &self.links,
        };
        let augmentations = self.data.augmentations.iter().filter(|_| epoch.is_some());
        for (fill, index) in self.data.source.iter().chain(augmentations).zip(0..) {
            example.seed = epoch.unwrap_or_default().child(row as u64).child(index).bits();
            fill(&mut example)?;
        }
        Ok(())
    }
}

/// Returns the input or output of each field: the one that it names or, without names, the next.
fn places(
    kind: &str,
    fields: &[Field<'_>],
    ports: usize,
    find: impl Fn(&str) -> Result<usize>,
) -> Result<Vec<usize>> {
    let mut places = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let place = match &field.name {
            Some(name) => find(name)?,
            None if fields.len() == ports => index,
            None => {
                let expected = format!("{ports} {kind}, or names for them from `Dataset::builder`");
                return Err(Error::shape("data set", expected, fields.len()));
            }
        };
        if let (Some(name), true) = (&field.name, places.contains(&place)) {
            return Err(Error::invalid(format!("the data set has two {kind} named `{name}`")));
        }
        places.push(place);
    }
    Ok(places)
}
