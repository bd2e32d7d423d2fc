//! From an output's logits to probabilities, classes and labels.

use std::fmt::Display;

use ndarray::{Array1, Array2, ArrayD, Axis};

use super::predict::FITS;
use super::results::{NodeResult, Predictions};
use super::{Network, Workspace};
use crate::array::AnyArray;
use crate::error::{Error, Result};
use crate::kernels::math::sigmoid;
use crate::kernels::{argmax, each, softmax};
use crate::loss::Link;
use crate::memory::{Buffer, reserve};
use crate::threads::Threads;

impl Network {
    /// Returns the softmax or the sigmoid of the outputs, whichever the network was trained for. The
    /// softmax runs over the last axis or, after a convolution, over the channels. An output that a
    /// `Softmax` or `Sigmoid` layer has made is returned as it is.
    pub fn predict_probabilities(&self, x: &(impl AnyArray + ?Sized)) -> Result<Array2<f32>> {
        self.decode(&x, "probabilities", values_of, NodeResult::append_probabilities)
    }

    /// Returns the place of each example's largest output. A single logit gives class 1 where it is
    /// above 0. The logits of all rows are never held at once.
    ///
    /// Several sigmoid outputs have no one class, and are an error: see
    /// [`predict_labels`](Self::predict_labels).
    pub fn predict_classes(&self, x: &(impl AnyArray + ?Sized)) -> Result<Array1<usize>> {
        let append = |logits: &NodeResult, classes: &mut Vec<usize>| match sets_of(logits) {
            0 | 1 => logits.append_classes(classes),
            sets => Err(logits.refusal(format_args!(
                "holds {sets} sets of logits for each example: use `predict_token_classes` or \
                 `predict_probabilities`"
            ))),
        };
        Ok(self.decode(&x, "classes", |_| 1, append)?.remove_axis(Axis(1)))
    }

    /// Returns the class of each step or pixel of each example: (B, T) for an output of (B, T, classes),
    /// and (B, H·W) for a convolution's (B, classes, H, W). It picks them as
    /// [`predict_classes`](Self::predict_classes) does. For several inputs or outputs, or to keep the
    /// axes apart, see [`Predictions::classes`].
    pub fn predict_token_classes(&self, x: &(impl AnyArray + ?Sized)) -> Result<Array2<usize>> {
        self.decode(&x, "classes", sets_of, NodeResult::append_classes)
    }

    /// Returns the yes or no of each sigmoid output, for a classifier that gives an example any number
    /// of labels. It is yes where the probability is above one half.
    ///
    /// ```
    /// use gemmnet::{Dataset, Network, Trainer, loss::BinaryCrossEntropy, ndarray::array, optim::Adam};
    ///
    /// let x = array![[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]];
    /// let is_positive = x.mapv(|value| value > 0.0);
    /// let mut net = Network::mlp(&[2, 2]).build()?;
    /// Trainer::new(BinaryCrossEntropy::new(), Adam::new(0.1))
    ///     .epochs(100)
    ///     .fit(&mut net, &Dataset::new(&x, &is_positive)?)?;
    /// assert_eq!(net.predict_labels(&x)?, is_positive);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn predict_labels(&self, x: &(impl AnyArray + ?Sized)) -> Result<Array2<bool>> {
        self.decode(&x, "labels", values_of, NodeResult::append_labels)
    }

    /// Returns a row of `width` values for each example, which `append` makes from each chunk of the
    /// only output. Errors call them by their `kind`.
    fn decode<T>(
        &self,
        x: &dyn AnyArray,
        kind: &str,
        width: impl Fn(&NodeResult) -> usize,
        append: impl Fn(&NodeResult, &mut Vec<T>) -> Result<()>,
    ) -> Result<Array2<T>> {
        let output = self.sole_output()?;
        let mut workspace = Workspace::new();
        let mut decoded = Vec::new();
        let mut dim = (0, 0);
        self.bind_sole_input(&mut workspace, x)?;
        self.for_chunks(&mut workspace, &[("", x)], |results, chunk| {
            results.results[0].values.clear();
            self.append_checked(results, &chunk, None)?;
            let logits = &results.results[0];
            dim = (chunk.all_rows.unwrap_or(logits.shape.examples().0), width(logits));
            let subject = format_args!("the {kind} of {output}");
            reserve(&mut decoded, dim.0.saturating_mul(dim.1), subject)?;
            append(logits, &mut decoded)
        })?;
        Ok(Array2::from_shape_vec(dim, decoded).expect(FITS))
    }
}

impl Predictions<'_> {
    /// Returns the class of each set of logits in the result of this name: (B, T, classes) gives (B, T),
    /// and a convolution's (B, classes, H, W) gives (B, H, W). It picks them as
    /// [`Network::predict_classes`] does.
    pub fn classes(&self, name: &str) -> Result<ArrayD<usize>> {
        let result = self.find(name)?;
        let extents: Vec<_> = result.output_shape().row_extents().collect();
        let mut classes = Vec::new();
        reserve(&mut classes, extents.iter().product(), format_args!("the classes of `{name}`"))?;
        result.append_classes(&mut classes)?;
        Ok(ArrayD::from_shape_vec(extents, classes).expect(FITS))
    }

    /// Returns the yes or no of each value in the result of this name, as
    /// [`Network::predict_labels`] decides it.
    pub fn labels(&self, name: &str) -> Result<ArrayD<bool>> {
        let result = self.find(name)?;
        let mut labels = Vec::new();
        reserve(&mut labels, result.values.len(), format_args!("the labels of `{name}`"))?;
        result.append_labels(&mut labels)?;
        Ok(ArrayD::from_shape_vec(&*result.shape, labels).expect(FITS))
    }
}

/// Counts the logits in each example.
fn values_of(logits: &NodeResult) -> usize {
    logits.shape.examples().1
}

/// Counts the sets of logits in each example.
fn sets_of(logits: &NodeResult) -> usize {
    logits.output_shape().rows_per_example()
}

impl NodeResult {
    fn append_probabilities(&self, probabilities: &mut Vec<f32>) -> Result<()> {
        let start = probabilities.len();
        probabilities.resize(start + self.values.len(), 0.0);
        let to = &mut probabilities[start..];
        let logits = &self.values;
        match self.link {
            None | Some(Link::Softmax | Link::Sigmoid) if self.meaning.holds_probabilities() => {
                to.copy_from_slice(logits);
            }
            Some(Link::Sigmoid) => each!(to, [logits] => sigmoid(logits)),
            Some(Link::Softmax) => {
                let shape = self.output_shape();
                let classes = shape.classes().max(1);
                let mut copy = Buffer::default();
                let rows = shape.as_rows(logits, classes, &mut copy, Threads::ONE)?;
                let write = |to: &mut [f32]| softmax(to, rows, classes);
                shape.write_rows(to, &mut Buffer::default(), Threads::ONE, write)?;
            }
            _ => {
                return Err(self.refusal(
                    "is not known to hold logits: train it with a cross-entropy loss, or call `set_link`",
                ));
            }
        }
        Ok(())
    }

    fn append_classes(&self, classes: &mut Vec<usize>) -> Result<()> {
        self.check_not_regression()?;
        let shape = self.output_shape();
        let width = shape.classes();
        if self.shape.examples().1 == 0 {
            let subject = format_args!("output `{}`", self.name);
            return Err(Error::shape(subject, "at least one logit", self.shape));
        }
        if width > 1 && self.link == Some(Link::Sigmoid) {
            return Err(self.refusal(format_args!(
                "has {width} labels that are each a yes or no, and so no one class: use \
                 `predict_labels` or `Predictions::labels`"
            )));
        }
        let mut copy = Buffer::default();
        let rows = shape.as_rows(&self.values, width, &mut copy, Threads::ONE)?;
        classes.extend(rows.chunks_exact(width).map(|logits| match logits {
            &[logit] if self.link != Some(Link::Softmax) => usize::from(self.says_yes(logit)),
            _ => argmax(logits).expect("the logits were checked"),
        }));
        Ok(())
    }

    fn append_labels(&self, labels: &mut Vec<bool>) -> Result<()> {
        self.check_not_regression()?;
        if self.link == Some(Link::Softmax) {
            return Err(self.refusal(
                "has classes that exclude each other: use `predict_classes` or `Predictions::classes`",
            ));
        }
        labels.extend(self.values.iter().map(|&value| self.says_yes(value)));
        Ok(())
    }

    fn says_yes(&self, value: f32) -> bool {
        value > if self.meaning.holds_probabilities() { 0.5 } else { 0.0 }
    }

    fn check_not_regression(&self) -> Result<()> {
        match self.link {
            Some(Link::Identity | Link::Exp) => {
                Err(self.refusal("was trained for regression and has no classes"))
            }
            _ => Ok(()),
        }
    }

    fn refusal(&self, problem: impl Display) -> Error {
        Error::invalid(format!("output `{}` {problem}", self.name))
    }
}
