//! Texts as the inputs of a network.

use ndarray::{Array2, Ix2, aview1};

use crate::array::{AnyArray, Lengths, ReadRows, RowSelection};
use crate::data::{Dataset, DatasetBuilder, Ragged};
use crate::error::{Error, Result};
use crate::memory::filled;
use crate::network::{Network, Workspace};

/// So many tokens give sgemm its full speed, and few of them are padding.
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
        let notice = match (rows.iter().filter(|row| row.is_cut).count(), rows.len()) {
            (0, _) => None,
            (_, 1) => Some(format!("the text was cut to {max_tokens} tokens")),
            (1, all) => Some(format!("1 of {all} texts was cut to {max_tokens} tokens")),
            (cut, all) => Some(format!("{cut} of {all} texts were cut to {max_tokens} tokens")),
        };
        let inputs = inputs.into_iter().map(|(name, values)| (name.to_owned(), values)).collect();
        Ok(Self { inputs, notice })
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
    /// network together, so little time is spent on padding.
    pub fn predict(&self, network: &Network) -> Result<Array2<f32>> {
        self.predict_with(network, &mut Workspace::new())
    }

    /// Predicts as [`predict`](Self::predict) does, with a workspace's buffers and threads.
    pub fn predict_with(
        &self,
        network: &Network,
        workspace: &mut Workspace,
    ) -> Result<Array2<f32>> {
        let (ids, output) = (&self.inputs[0].1, network.output_names().next().unwrap_or_default());
        let (count, lengths) = (ids.extents()[0], ids.lengths().expect("it is ragged"));
        let mut order: Vec<_> = RowSelection::Span(0..count).numbers().collect();
        order.sort_by_key(|&row| std::cmp::Reverse(lengths.of(row as usize)));

        let (mut results, mut rest) = (Array2::zeros((0, 0)), &order[..]);
        while let Some(&longest) = rest.first() {
            let size =
                (TOKENS_PER_BATCH / lengths.of(longest as usize).max(1)).clamp(1, rest.len());
            let rows = RowSelection::List(rest.split_off(..size).expect("so many are left"));
            let arrays = self.padded(&rows, lengths)?;
            let inputs: Vec<_> =
                arrays.iter().map(|(name, x)| (*name, x as &dyn AnyArray)).collect();
            let predictions = network.predict_named_with(workspace, &inputs);
            let batch =
                predictions.map_err(|error| error.map_row(|row| rows.get(row)))?.get(output)?;
            let batch = batch.into_dimensionality::<Ix2>().map_err(|_| {
                Error::invalid(format!(
                    "output `{output}` has values for each token: load the model with `embedding` \
                     or `pooling`, or use `predict_named`"
                ))
            })?;
            if results.is_empty() {
                results = zeros((count, batch.ncols()))?;
            }
            rows.iter().zip(batch.rows()).for_each(|(row, own)| results.row_mut(row).assign(&own));
        }
        Ok(results)
    }

    /// Returns these rows of each input, padded to the longest among them.
    fn padded(
        &self,
        rows: &RowSelection<'_>,
        lengths: Lengths<'_>,
    ) -> Result<Vec<(&str, Array2<f32>)>> {
        let mut arrays = Vec::new();
        for (name, values) in &self.inputs {
            let mut array = zeros((rows.len(), lengths.longest(rows)))?;
            values.read(rows.clone(), None, array.as_slice_mut().expect("it is row-major"))?;
            arrays.push((name.as_str(), array));
        }
        Ok(arrays)
    }
}

impl DatasetBuilder<'_> {
    /// Adds all inputs of some texts, under their names. It needs the feature `tokenizers`.
    pub fn tokens(self, tokens: &Tokens) -> Self {
        tokens.inputs.iter().fold(self, |data, (name, values)| data.input(name, values.clone()))
    }
}

fn zeros(dim: (usize, usize)) -> Result<Array2<f32>> {
    let values = filled(0.0, dim.0 * dim.1, "an array for the texts")?;
    Ok(Array2::from_shape_vec(dim, values).expect("the values fill the shape"))
}
