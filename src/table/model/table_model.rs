//! A table model is an encoder and a network, used and saved as one.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use ndarray::ArrayView1;

use super::fitting::Fitting;
use super::prediction::{Answer, Prediction, Score, Scorer, inert};
use super::strange::StrangeColumns;
use crate::Workspace;
use crate::error::{Error, Result};
use crate::graph::MAX_CHUNK_ROWS;
use crate::kernels::{argmax, softmax};
use crate::loss::Link;
use crate::network::Network;
use crate::table::encode::binding::{Binding, Truth};
use crate::table::encode::coded_rows::CodedRows;
use crate::table::encode::encoder::Encoder;
use crate::table::encode::variable::Code;
use crate::table::read::{CsvRecord, Table};
use crate::table::schema::{Schema, Task};

pub const NO_TARGET: &str = "no row has a target to score against";
/// The encoder has this name among a network's attachments.
const ATTACHMENT: &str = "table";

/// A model predicts a table's target from its other columns, as a scikit-learn pipeline does.
///
/// Any number of threads can predict with one model.
#[derive(Clone, Debug)]
pub struct TableModel {
    encoder: Encoder,
    network: Network,
    classes: Vec<Arc<str>>,
    threads: Option<usize>,
}

impl TableModel {
    /// Fits an [`Encoder`] and trains a network of two hidden layers, both on `train` alone.
    ///
    /// Unlike [`Encoder::fit`], this also cuts numbers into bins where that helps, and gives a column
    /// of many categories an embedding.
    ///
    /// | part | when | why |
    /// |---|---|---|
    /// | a learned factor on each input | always | it shuts out columns of noise before the layers fit them |
    /// | SiLU instead of ReLU | below 1,000 rows | a smooth function is the better guess between few rows |
    /// | dropout | for classes, and for amounts from 1,000 rows | it curbs overfitting, but would blur a small table's exact amounts |
    /// | a tenth of the rows choose the best epoch | from 2,000 rows, for amounts or with an embedding | other classifiers gain more from training on those rows |
    /// | bins | from 2,000 rows, for up to 100 numbers and dates | the first layer can jump along one column, as a tree does |
    /// | an embedding of width 16 | for a column of over 100 categories | one-hot inputs would be too many |
    ///
    /// Bins are the piecewise-linear encoding of Gorishniy et al. (2022), *On Embeddings for
    /// Numerical Features in Tabular Deep Learning*. Their edges are the values on both sides of up
    /// to 31 splits of a decision tree on that column alone.
    pub fn fit(schema: &Schema, train: &Table, seed: u64) -> Result<Self> {
        Self::fit_ensemble(schema, train, 1, seed)
    }

    /// Trains from 1 to 100 networks as [`fit`](Self::fit) does, with seeds that count up from
    /// `seed`, and joins them into one that averages their amounts or their logits.
    pub fn fit_ensemble(schema: &Schema, train: &Table, members: usize, seed: u64) -> Result<Self> {
        Fitting::new().ensemble(members).seed(seed).fit(schema, train)
    }

    /// Joins an encoder with your own network, trained on the encoder's [`dataset`](Encoder::dataset).
    ///
    /// The network has [`Encoder::inputs`] inputs and [`Encoder::outputs`] outputs. For two classes
    /// it may instead have one logit, as binary cross-entropy trains it.
    pub fn new(encoder: Encoder, mut network: Network) -> Result<Self> {
        let outputs = network.predict_one(&vec![0.0; encoder.inputs()])?.len();
        let is_binary = outputs == 1 && encoder.classes().is_some_and(|classes| classes.len() == 2);
        if outputs != encoder.outputs() && !is_binary {
            return Err(Error::shape(
                "the outputs of the table's network",
                encoder.outputs(),
                outputs,
            ));
        }
        let link = network.output_names().next().map(|output| network.link(output)).transpose()?;
        let fitting_link = match encoder.task() {
            Task::Regress => Link::Identity,
            Task::Classify if is_binary => Link::Sigmoid,
            Task::Classify => Link::Softmax,
        };
        if link.flatten().is_some_and(|link| link != fitting_link) {
            return Err(Error::invalid(
                "the network was trained with a loss that does not fit the table's target: use a \
                 cross-entropy for classes, and Mse, Mae or Huber for amounts",
            ));
        }
        network.attachments.insert(ATTACHMENT.to_owned(), encoder.to_json()?);
        let classes = encoder.classes().unwrap_or_default().iter().map(|name| name.as_str().into());
        Ok(Self { classes: classes.collect(), encoder, network, threads: None })
    }

    /// Sets the most threads that one call uses, which is every core by default. The answers do not
    /// depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Returns the fitted encoder, with its report.
    pub fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    /// Returns the network, which takes the encoder's inputs.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Writes the encoder and the network to one file, which [`Network::load`] reads too.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.network.save(path)
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::detach(Network::load(&path)?, path.as_ref().display())
    }

    /// Reads the bytes of a file that [`save`](Self::save) wrote, as `include_bytes!` gives them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_network(Network::from_bytes(bytes)?)
    }

    /// Tells whether a network is that of a table model, and so takes encoded inputs.
    pub fn is_in(network: &Network) -> bool {
        network.attachments.contains_key(ATTACHMENT)
    }

    /// Takes the model out of a network that [`Network::load`] read from a table model's file.
    pub fn from_network(network: Network) -> Result<Self> {
        Self::detach(network, "the model")
    }

    fn detach(network: Network, file: impl Display) -> Result<Self> {
        let json = network.attachments.get(ATTACHMENT);
        let encoder = json.ok_or_else(|| "it holds a network but no table encoder".to_owned());
        let encoder = encoder.and_then(|json| Encoder::from_json(json));
        Self::new(encoder.map_err(|problem| Error::format(file, problem))?, network)
    }

    /// Predicts each row. Columns are matched by name or, without a header, by position.
    /// The target and other columns that the model does not use may be there or not.
    ///
    /// `TRUE`, `yes` and `1` count as the category `True`, and the other way round. `2134` and
    /// `2134.0` count as `02134`, unless two categories fit. A model saved by release 0.1.0 keeps its
    /// predictions, so it does neither. It also has no ranges, and calls a number out of range beyond
    /// √n deviations, for n training rows.
    pub fn predict(&self, table: &Table) -> Result<Vec<Prediction>> {
        let binding = Binding::without_target(&self.encoder.codebook, table)?;
        let mut predictions = Vec::with_capacity(table.rows());
        self.answer_rows(
            table,
            &binding,
            |record| Ok(Some(record.line())),
            |line, answer, codes| {
                predictions.push(Prediction {
                    answer,
                    line: Some(line),
                    strange: self.strange_columns(codes),
                });
            },
        )?;
        Ok(predictions)
    }

    /// Predicts one record, which is pairs of a column's name and its value, such as a map.
    ///
    /// Every column that the model uses must be named. Give `""` for a missing value.
    pub fn predict_record(
        &self,
        record: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) -> Result<Prediction> {
        let pairs = record.into_iter().map(|(name, value)| (name.to_string(), value.to_string()));
        let (names, cells): (Vec<_>, Vec<_>) = pairs.unzip();
        let codes = self.encoder.codebook.record_codes(&names, &cells)?;
        let answer = self.answers(&mut self.workspace(), &codes)?.swap_remove(0);
        Ok(Prediction { answer, line: None, strange: self.strange_columns(&codes) })
    }

    /// Scores the rows that have a target. A class that no training row had counts as wrong.
    pub fn evaluate(&self, table: &Table) -> Result<Score> {
        let mut scorer = Scorer::default();
        self.compare(table, |truth, answer| scorer.add(truth, &answer))?;
        scorer.score().ok_or_else(|| table.error(NO_TARGET))
    }

    /// Writes predictions as CSV: the amount, or the class and its probability.
    ///
    /// Text that a spreadsheet would run as a formula gets an apostrophe before it.
    pub fn write_csv(&self, predictions: &[Prediction], to: impl Write) -> Result<()> {
        let mut writer = csv::Writer::from_writer(to);
        let mut write = |first: &str, second: Option<&str>| {
            writer.write_record([&*inert(first)].into_iter().chain(second)).map_err(Error::other)
        };
        write(&self.encoder.codebook.target.name, self.encoder.classes().map(|_| "probability"))?;
        for prediction in predictions {
            let probability = prediction.probabilities().iter().copied().reduce(f32::max);
            write(&prediction.to_string(), probability.map(|p| format!("{p:.4}")).as_deref())?;
        }
        writer.flush().map_err(Error::other)
    }

    /// Visits the truth and the model's answer for each row that has a target.
    pub(super) fn compare(
        &self,
        table: &Table,
        mut visit: impl FnMut(Truth, Answer),
    ) -> Result<()> {
        let binding = Binding::with_target(&self.encoder.codebook, table)?;
        self.answer_rows(
            table,
            &binding,
            |record| binding.truth(record),
            |truth, answer, _| visit(truth, answer),
        )
    }

    /// Answers, a chunk at a time, each row for which there is a `tag`, and delivers the answer with
    /// the row's tag and codes.
    fn answer_rows<T>(
        &self,
        table: &Table,
        binding: &Binding<'_>,
        tag: impl Fn(&CsvRecord) -> Result<Option<T>>,
        mut deliver: impl FnMut(T, Answer, &[Code]),
    ) -> Result<()> {
        let mut workspace = self.workspace();
        let mut tags = Vec::new();
        let mut codes = Vec::new();
        let mut flush = |tags: &mut Vec<T>, codes: &mut Vec<Code>| {
            let rows = codes.chunks_exact(self.encoder.codebook.features.len());
            for ((tag, answer), row) in
                tags.drain(..).zip(self.answers(&mut workspace, codes)?).zip(rows)
            {
                deliver(tag, answer, row);
            }
            codes.clear();
            Ok(())
        };
        table.scan(|record| {
            let Some(tag) = tag(record)? else { return Ok(()) };
            tags.push(tag);
            binding.push_codes(record, &mut codes)?;
            if tags.len() == MAX_CHUNK_ROWS { flush(&mut tags, &mut codes) } else { Ok(()) }
        })?;
        if tags.is_empty() { Ok(()) } else { flush(&mut tags, &mut codes) }
    }

    pub(super) fn workspace(&self) -> Workspace {
        self.threads.into_iter().fold(Workspace::new(), Workspace::threads)
    }

    /// Returns the answer for each row of codes.
    pub(super) fn answers(&self, workspace: &mut Workspace, codes: &[Code]) -> Result<Vec<Answer>> {
        let rows = CodedRows::new(&self.encoder.codebook.features, codes.to_vec());
        let outputs = self.network.predict_with(workspace, &rows)?;
        let answer = |row: ArrayView1<'_, f32>| {
            self.answer(row.to_slice().expect("outputs are stored by rows"))
        };
        outputs.rows().into_iter().map(answer).collect()
    }

    fn answer(&self, outputs: &[f32]) -> Result<Answer> {
        let not_finite = || {
            Error::invalid("an output is not finite: a value is too far from the training values")
        };
        if !outputs.iter().all(|output| output.is_finite()) {
            return Err(not_finite());
        }
        if let Some(scale) = self.encoder.codebook.target.scale() {
            return Ok(Answer::Amount(scale.undo(outputs[0])));
        }
        let logits = if let [logit] = outputs { &[0.0, *logit] } else { outputs };
        let mut probabilities: Box<[f32]> = logits.into();
        softmax(&mut probabilities, logits, self.classes.len());
        let index = argmax(logits).ok_or_else(not_finite)?;
        Ok(Answer::Class { index, name: Arc::clone(&self.classes[index]), probabilities })
    }

    fn strange_columns(&self, codes: &[Code]) -> Option<Box<StrangeColumns>> {
        let features = &self.encoder.codebook.features;
        StrangeColumns::find(features, codes, self.encoder.report.0.rows)
    }
}
