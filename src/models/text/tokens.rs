//! Texts as the inputs of a network.

use std::cmp::Reverse;

use ndarray::{Array2, ArrayViewD, Ix1, aview1, s};

use crate::array::{AnyArray, Lengths, ReadRows, RowSelection};
use crate::data::{Dataset, DatasetBuilder, Ragged};
use crate::error::{Error, Result};
use crate::memory::aligned::zeros;
use crate::network::{Network, Workspace};

/// So many tokens give sgemm its full speed.
const TOKENS_PER_BATCH: usize = 1024;

/// The tokens of one text or pair.
pub(super) struct Row {
    pub ids: Vec<u32>,
    pub types: Vec<u32>,
    pub is_cut: bool,
}

/// The tokens of some texts, from a [`Tokenizer`](super::Tokenizer). They are padded only as they
/// enter a batch.
#[derive(Clone, Debug)]
pub struct Tokens {
    /// The name and the values of each input, of which `input_ids` is the first.
    inputs: Vec<(String, Ragged)>,
    cut_texts: usize,
    notice: Option<String>,
}

impl Tokens {
    pub(super) fn new(rows: &[Row], has_types: bool, max_tokens: usize) -> Result<Self> {
        if rows.is_empty() {
            return Err(Error::shape("texts", "at least one", "none"));
        }
        let ids = Ragged::new(rows.iter().map(|row| aview1(&row.ids)))?;
        let mut inputs = vec![("input_ids", ids.clone()), ("attention_mask", ids.mask())];
        if has_types {
            inputs
                .push(("token_type_ids", Ragged::new(rows.iter().map(|row| aview1(&row.types)))?));
        }
        let cut_texts = rows.iter().filter(|row| row.is_cut).count();
        let notice = notice_of_cuts(cut_texts, rows.len(), max_tokens);
        let inputs = inputs.into_iter().map(|(name, values)| (name.to_owned(), values)).collect();
        Ok(Self { inputs, cut_texts, notice })
    }

    /// Puts `prefix` before the name of each input, as
    /// [`inputs_of`](crate::network::GraphBuilder::inputs_of) does for one of several towers.
    pub fn prefixed(mut self, prefix: &str) -> Self {
        self.inputs.iter_mut().for_each(|(name, _)| name.insert_str(0, prefix));
        self
    }

    /// Says how many texts were too long and were cut, if any were.
    pub fn notice(&self) -> Option<&str> {
        self.notice.as_deref()
    }

    /// Returns the number of tokens in all texts, special ones included.
    pub fn count(&self) -> usize {
        let lengths = self.ids().lengths().expect("it is ragged");
        (0..self.ids().extents()[0]).map(|row| lengths.of(row)).sum()
    }

    /// Returns the arrays for [`Network::predict_named`] or [`Network::forward_named`], in which every
    /// text is padded to the longest.
    pub fn inputs(&self) -> Vec<(&str, &dyn AnyArray)> {
        self.inputs.iter().map(|(name, values)| (name.as_str(), values as &dyn AnyArray)).collect()
    }

    /// Makes a data set with these targets for `logits`, whose batches hold texts of similar length.
    pub fn dataset<'a>(&self, targets: impl AnyArray + Send + 'a) -> Result<Dataset<'a>> {
        Dataset::builder().tokens(self).target("logits", targets).build()?.group_by_length()
    }

    /// Returns a row of logits or an embedding for each text. Texts of similar length go through the
    /// network together, and no time is spent on padding.
    pub fn predict(&self, network: &Network) -> Result<Array2<f32>> {
        self.predict_with(network, &mut Workspace::new())
    }

    /// Predicts as [`predict`](Self::predict) does, with a workspace's buffers and threads.
    pub fn predict_with(
        &self,
        network: &Network,
        workspace: &mut Workspace,
    ) -> Result<Array2<f32>> {
        let mut results = Array2::zeros((0, 0));
        self.for_each_output(network, workspace, |row, output| {
            let output = output.into_dimensionality::<Ix1>().map_err(|_| {
                let name = network.output_names().next().unwrap_or_default();
                Error::invalid(format!(
                    "output `{name}` has values for each token: load the model with `embedding` \
                     or `pooling`, or use `predict_named`"
                ))
            })?;
            if results.is_empty() {
                results = zeros((self.ids().extents()[0], output.len()))?;
            }
            results.row_mut(row).assign(&output);
            Ok(())
        })?;
        Ok(results)
    }

    /// Shows `visit` the number of each text and the network's first output for it, the longest text
    /// first. An output for each token may end in padding.
    pub(crate) fn for_each_output(
        &self,
        network: &Network,
        workspace: &mut Workspace,
        mut visit: impl FnMut(usize, ArrayViewD<'_, f32>) -> Result<()>,
    ) -> Result<()> {
        let output = network.output_names().next().unwrap_or_default();
        let lengths = self.ids().lengths().expect("it is ragged");
        let mut order: Vec<_> = RowSelection::Span(0..self.ids().extents()[0]).numbers().collect();
        order.sort_by_key(|&row| Reverse(lengths.of(row as usize)));

        let mut rest = &order[..];
        while !rest.is_empty() {
            let size = batch_size(rest, lengths);
            let rows = RowSelection::List(rest.split_off(..size).expect("so many are left"));
            let batch = self.batch(&rows, lengths)?;
            let inputs: Vec<_> =
                batch.iter().map(|(name, x)| (*name, x as &dyn AnyArray)).collect();
            let predictions = network.predict_named_with(workspace, &inputs);
            let predictions = predictions.map_err(|error| error.map_row(|row| rows.get(row)))?;
            for (row, values) in rows.iter().zip(predictions.get(output)?.outer_iter()) {
                visit(row, values)?;
            }
        }
        Ok(())
    }

    /// Returns how many texts were too long and were cut.
    pub(crate) fn cut_texts(&self) -> usize {
        self.cut_texts
    }

    fn ids(&self) -> &Ragged {
        &self.inputs[0].1
    }

    /// Returns these rows of each input. They stay ragged, so the network multiplies no padding.
    fn batch(&self, rows: &RowSelection<'_>, lengths: Lengths<'_>) -> Result<Vec<(&str, Ragged)>> {
        let mut padded = zeros((rows.len(), lengths.longest(rows)))?;
        let mut batch: Vec<(&str, Ragged)> = Vec::new();
        for (name, values) in &self.inputs {
            if values.lengths().is_some_and(|own| own.is_mask) {
                batch.push((name, batch[0].1.mask()));
                continue;
            }
            values.read(rows.clone(), None, padded.as_slice_mut().expect("it is row-major"))?;
            let real =
                rows.iter().enumerate().map(|(at, row)| padded.slice(s![at, ..lengths.of(row)]));
            batch.push((name, Ragged::new(real)?));
        }
        Ok(batch)
    }
}

/// Counts how many of these rows, from the first on, make one batch.
fn batch_size(rows: &[u32], lengths: Lengths<'_>) -> usize {
    let mut tokens = 0;
    let fitting = rows.iter().take_while(|&&row| {
        tokens += lengths.of(row as usize).max(1);
        tokens <= TOKENS_PER_BATCH
    });
    fitting.count().max(1)
}

/// Says how many of some texts were cut to `max_tokens`, if any were.
pub(crate) fn notice_of_cuts(cut: usize, all: usize, max_tokens: usize) -> Option<String> {
    match (cut, all) {
        (0, _) => None,
        (_, 1) => Some(format!("the text was cut to {max_tokens} tokens")),
        (1, _) => Some(format!("1 of {all} texts was cut to {max_tokens} tokens")),
        _ => Some(format!("{cut} of {all} texts were cut to {max_tokens} tokens")),
    }
}

impl DatasetBuilder<'_> {
    /// Adds all inputs of some texts, under their names. It needs the feature `tokenizers`.
    pub fn tokens(self, tokens: &Tokens) -> Self {
        tokens.inputs.iter().fold(self, |data, (name, values)| data.input(name, values.clone()))
    }
}
