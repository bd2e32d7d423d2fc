//! Examples with their right answers, to tune a classifier on and to measure it with.

use std::collections::BTreeSet;
use std::ops::Range;
#[cfg(feature = "image")]
use std::path::{Path, PathBuf};

use ndarray::Array1;

use crate::data::Dataset;
#[cfg(feature = "image")]
use crate::data::ImageFolder;
use crate::error::{Error, Result};

/// Texts or pictures, each with its label, its several labels, or its entities.
///
/// ```
/// use gemmnet::tasks::Labelled;
///
/// let topics = Labelled::texts(&["Where is my card?", "Close my account."], &["card", "account"])?;
/// let tags = Labelled::texts_with_several_labels(&["Slow and rude.", "Fine."], &[vec!["speed", "tone"], vec![]])?;
/// let names = Labelled::spans(&["Ada lives in London."], &[vec![(0..3, "person"), (13..19, "place")]])?;
/// assert_eq!(names.labels(), ["person", "place"]);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Labelled {
    pub(super) inputs: Inputs,
    pub(super) question: Question,
    /// Each example has its marks in order, and none twice.
    pub(super) answers: Vec<Vec<Mark>>,
    labels: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Inputs {
    Texts(Vec<String>),
    #[cfg(feature = "image")]
    Pictures(Vec<PathBuf>),
}

/// What is asked about each example.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Question {
    OneLabel,
    SeveralLabels,
    Entities,
}

/// A label on some bytes of a text. One on a whole example has no bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mark {
    pub start: usize,
    pub end: usize,
    pub label: usize,
}

impl Mark {
    /// Moves both ends past any white space of the text that they lie in.
    fn trim(&mut self, text: &str) {
        self.start = self.end - text[self.start..self.end].trim_start().len();
        self.end = self.start + text[self.start..self.end].trim_end().len();
    }
}

/// A [`Mark`] as the user gives it.
type NamedMark<'a> = (Range<usize>, &'a str);

impl Labelled {
    /// Takes texts, and one label for each.
    pub fn texts(texts: &[impl AsRef<str>], labels: &[impl AsRef<str>]) -> Result<Self> {
        Self::with_one_label(Inputs::texts(texts), labels)
    }

    /// Takes texts, and for each all the labels that apply to it, which may be none.
    pub fn texts_with_several_labels<L: AsRef<str>>(
        texts: &[impl AsRef<str>],
        labels: &[impl AsRef<[L]>],
    ) -> Result<Self> {
        let answers = labels.iter().map(|own| own.as_ref().iter().map(on_whole).collect());
        Self::new(Inputs::texts(texts), Question::SeveralLabels, answers.collect())
    }

    /// Takes texts, and for each the bytes and the label of every entity in it. Spans must not overlap.
    /// White space at either end of a span is left out, since no entity has any.
    pub fn spans<L: AsRef<str>>(
        texts: &[impl AsRef<str>],
        spans: &[impl AsRef<[(Range<usize>, L)]>],
    ) -> Result<Self> {
        let answers = spans.iter().map(|own| {
            own.as_ref().iter().map(|(span, label)| (span.clone(), label.as_ref())).collect()
        });
        let mut all = Self::new(Inputs::texts(texts), Question::Entities, answers.collect())?;
        for (number, (text, marks)) in texts.iter().zip(&mut all.answers).enumerate() {
            check_spans(text.as_ref(), marks)
                .map_err(|error| error.within(format_args!("text {number}")))?;
            marks.iter_mut().for_each(|mark| mark.trim(text.as_ref()));
        }
        Ok(all)
    }

    /// Takes the files of pictures, and one label for each. It needs the feature `image`.
    #[cfg(feature = "image")]
    pub fn pictures(paths: &[impl AsRef<Path>], labels: &[impl AsRef<str>]) -> Result<Self> {
        let paths = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        Self::with_one_label(Inputs::Pictures(paths), labels)
    }

    /// Takes the files and the classes of a folder that has a subfolder for each class, but none of its
    /// settings: a model reads pictures in its own way. It needs the feature `image`.
    #[cfg(feature = "image")]
    pub fn picture_folder(folder: &ImageFolder) -> Result<Self> {
        let labels: Vec<_> =
            folder.labels().iter().map(|&class| &folder.classes()[class]).collect();
        Self::pictures(folder.paths(), &labels)
    }

    /// Returns the number of examples, which is at least 1.
    pub fn count(&self) -> usize {
        self.answers.len()
    }

    /// Returns the distinct labels, sorted.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// Holds this fraction of the examples out, at random. Returns those that are kept, and those. Where
    /// each example has one label, every label is held out in the same proportion.
    pub fn split(&self, held_out: f64, seed: u64) -> Result<(Self, Self)> {
        let labels = self.first_labels();
        let rows = Dataset::new(&labels, &labels)?;
        let (kept, held_out) = match self.question {
            Question::OneLabel => rows.stratified_split(held_out, seed)?,
            _ => rows.split(held_out, seed)?,
        };
        Ok((self.subset(&kept), self.subset(&held_out)))
    }

    /// Returns the first label of each example, or 0 if it has none.
    pub(super) fn first_labels(&self) -> Array1<usize> {
        self.answers.iter().map(|marks| marks.first().map_or(0, |mark| mark.label)).collect()
    }

    fn with_one_label(inputs: Inputs, labels: &[impl AsRef<str>]) -> Result<Self> {
        let answers = labels.iter().map(|label| vec![on_whole(label)]);
        Self::new(inputs, Question::OneLabel, answers.collect())
    }

    fn new(inputs: Inputs, question: Question, answers: Vec<Vec<NamedMark<'_>>>) -> Result<Self> {
        if inputs.count() == 0 {
            return Err(Error::shape("examples", "at least one", "none"));
        }
        if answers.len() != inputs.count() {
            let expected = format!("an entry for each of {} examples", inputs.count());
            return Err(Error::shape("labels", expected, answers.len()));
        }
        let labels = BTreeSet::from_iter(answers.iter().flatten().map(|mark| mark.1));
        let labels = Vec::from_iter(labels);
        let numbered = |named: &NamedMark<'_>| {
            let (span, name) = named;
            let label = labels.binary_search(name).expect("every label is listed");
            Mark { start: span.start, end: span.end, label }
        };
        let sorted = answers.iter().map(|own| BTreeSet::from_iter(own.iter().map(numbered)));
        let answers = sorted.map(Vec::from_iter).collect();
        Ok(Self {
            inputs,
            question,
            answers,
            labels: labels.into_iter().map(str::to_owned).collect(),
        })
    }

    fn subset(&self, rows: &Dataset<'_>) -> Self {
        fn pick<T: Clone>(all: &[T], rows: &Dataset<'_>) -> Vec<T> {
            rows.row_numbers().map(|row| all[row].clone()).collect()
        }
        let inputs = match &self.inputs {
            Inputs::Texts(texts) => Inputs::Texts(pick(texts, rows)),
            #[cfg(feature = "image")]
            Inputs::Pictures(paths) => Inputs::Pictures(pick(paths, rows)),
        };
        let answers = pick(&self.answers, rows);
        Self { inputs, question: self.question, answers, labels: self.labels.clone() }
    }
}

impl Inputs {
    fn texts(texts: &[impl AsRef<str>]) -> Self {
        Self::Texts(texts.iter().map(|text| text.as_ref().to_owned()).collect())
    }

    fn count(&self) -> usize {
        match self {
            Self::Texts(texts) => texts.len(),
            #[cfg(feature = "image")]
            Self::Pictures(paths) => paths.len(),
        }
    }
}

fn on_whole(label: &impl AsRef<str>) -> NamedMark<'_> {
    (0..0, label.as_ref())
}

fn check_spans(text: &str, marks: &[Mark]) -> Result<()> {
    let mut free_from = 0;
    for &Mark { start, end, .. } in marks {
        let expected = match text.get(start..end) {
            None => format!("a range of whole characters within its {} bytes", text.len()),
            Some(own) if own.trim().is_empty() => "more than white space".to_owned(),
            Some(_) if start < free_from => format!("after the one that ends at {free_from}"),
            Some(_) => {
                free_from = end;
                continue;
            }
        };
        return Err(Error::setting("a span", expected, format_args!("{start}..{end}")));
    }
    Ok(())
}
