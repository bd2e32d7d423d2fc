//! An encoder turns the rows of a table into rows of numbers.

use ndarray::{Array1, Array2};

use super::binding::{Binding, Codebook};
use super::categories::ManyCategories;
use super::coded_rows::CodedRows;
use super::fit::fit_codebook;
use super::leak;
use super::variable::{Code, Variable, expand_row};
use crate::data::Dataset;
use crate::error::Result;
use crate::table::read::{Format, Table};
use crate::table::report::Report;
use crate::table::schema::{Schema, Task};

/// An encoder standardises numbers, one-hot encodes text, takes dates apart and imputes missing
/// values, as it learnt to from the training rows. Use it to bring your own network and trainer.
///
/// # Columns that mix numbers and text
///
/// | the column holds | it becomes | notice |
/// |---|---|---|
/// | a unit without its number, such as `kg` or `$`, among numbers in that unit | a missing value | |
/// | up to 12 numbers that repeat, beside `3+` or `rotary` | categories | yes |
/// | more numbers, beside bounds such as `<1` or `90+` | numbers, with each bound at its limit | yes |
/// | numbers in two to four units | a scale and inputs for each unit; a bare `0` fits any | yes |
/// | codes, of which some are all digits | text | yes |
///
/// # Identifiers and leaks
///
/// Text is taken for identifiers if it has more than half as many different values as cells. So are
/// whole numbers under a name such as `id` or `index`, and numbers that count the rows under a name
/// such as `No.` or under none. Under any other name they stay, with a notice, since a sorted
/// measurement looks the same.
///
/// A column gets a notice that it gives the target away if, with up to 2,000 rows sorted by it, the
/// targets of neighbours differ by less than 2% of what chance would give.
///
/// # Dates and times
///
/// | sort | spellings |
/// |---|---|
/// | dates | `2024-01-31`, `20240131`, `31.1.2024`, `1/31/24`, `31-Jan-24`, `Wed, January 31st, 2024` |
/// | months, as their first day | `2024-01`, `01/2024`, `Jan 2024` |
/// | times, alone or after a date | `18:30`, `18:30:05.2`, `6:30 PM`, `18.30.05`; after a date also `T183005` |
/// | counts, under a name with `date` or `timestamp` | a spreadsheet's days, Unix's seconds or milliseconds |
///
/// A column holds dates if nine cells of ten are dates; the others set no input, and get a notice.
/// The place in the year and in the day is a sine and a cosine, and the weekday is one-hot. A cycle
/// is used if the training rows span half of it. Years of two digits lie between 1969 and 2068 and
/// stand last, and a notice shows how the first such date was read.
///
/// One cell such as `25/01/2024` settles whether its column has the day or the month first, and a
/// cell in the other order is an error. If no cell tells, training follows the file's other columns
/// or else takes the day first, with a notice. Prediction follows the training file, and where that
/// had no order either, it is an error.
#[derive(Clone, Debug)]
pub struct Encoder {
    pub(in crate::table) codebook: Codebook,
    pub(in crate::table) report: Report,
}

impl Encoder {
    /// Learns each column's scale or categories from the rows of `train` that have a target.
    ///
    /// Whether a column holds numbers, text or dates is found from the whole file, so that rows
    /// which a split holds out are not refused after training.
    pub fn fit(schema: &Schema, train: &Table) -> Result<Self> {
        Self::fit_with(schema, train, ManyCategories::OneHot)
    }

    pub(in crate::table) fn fit_with(
        schema: &Schema,
        train: &Table,
        many: ManyCategories,
    ) -> Result<Self> {
        let (codebook, mut findings) = fit_codebook(schema, train, many)?;
        findings.notices.extend(leak::notices(&codebook, train)?);
        Ok(Self { codebook, report: Report(findings) })
    }

    /// Returns the report on how each column was read.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Tells whether the target holds classes or amounts.
    pub fn task(&self) -> Task {
        if self.classes().is_some() { Task::Classify } else { Task::Regress }
    }

    /// Returns the names of the classes in the order of their indices, or `None` for regression.
    pub fn classes(&self) -> Option<&[String]> {
        self.codebook.target.categories()
    }

    /// Returns the name of the column that is predicted.
    pub fn target(&self) -> &str {
        &self.codebook.target.name
    }

    /// Returns the names of the columns that a row to predict needs.
    pub fn columns(&self) -> Vec<&str> {
        let features = self.codebook.features.iter();
        let mut names: Vec<_> = features.map(|feature| feature.name.as_str()).collect();
        names.dedup();
        names
    }

    /// Returns the number of inputs that a network needs.
    pub fn inputs(&self) -> usize {
        self.codebook.features.iter().map(Variable::width).sum()
    }

    /// Returns the number of outputs that a network needs: a logit for each class, or one amount.
    pub fn outputs(&self) -> usize {
        self.codebook.target.width()
    }

    /// Returns the name of each input, such as `age`, `age is missing` or `island=Dream`. They are in
    /// the order of the columns' names, whatever the order in the file.
    pub fn input_names(&self) -> Vec<String> {
        self.codebook.features.iter().flat_map(Variable::input_names).collect()
    }

    /// Returns the format for files like the training file: it has a header if that had one.
    pub fn format(&self) -> Format {
        if self.codebook.has_header { Format::new() } else { Format::new().no_header() }
    }

    /// Returns the rows that have a target, ready for a [`Trainer`](crate::Trainer). Targets are
    /// class indices or standardised amounts. A category takes four bytes until it enters a batch.
    pub fn dataset(&self, table: &Table) -> Result<Dataset<'static>> {
        let (codes, targets) = self.codes_and_targets(table)?;
        self.dataset_of(codes, targets)
    }

    pub(in crate::table) fn dataset_of(
        &self,
        codes: Vec<Code>,
        targets: Vec<Code>,
    ) -> Result<Dataset<'static>> {
        Dataset::new(CodedRows::new(&self.codebook.features, codes), Array1::from(targets))
    }

    pub(in crate::table) fn codes_and_targets(
        &self,
        table: &Table,
    ) -> Result<(Vec<Code>, Vec<Code>)> {
        let binding = Binding::with_target(&self.codebook, table)?;
        let mut codes = reserve(table, self.codebook.features.len())?;
        let mut targets = reserve(table, 1)?;
        table.scan(|record| {
            let Some(target) = binding.target_code(record)? else { return Ok(()) };
            targets.push(target);
            binding.push_codes(record, &mut codes)
        })?;
        Ok((codes, targets))
    }

    /// Returns the inputs of every row as a matrix. The table need not have the target column.
    pub fn transform(&self, table: &Table) -> Result<Array2<f32>> {
        let binding = Binding::without_target(&self.codebook, table)?;
        let width = self.inputs();
        let mut codes = Vec::new();
        let mut inputs = reserve(table, width)?;
        table.scan(|record| {
            codes.clear();
            binding.push_codes(record, &mut codes)?;
            let start = inputs.len();
            inputs.resize(start + width, 0.0);
            expand_row(&self.codebook.features, &codes, &mut inputs[start..]);
            Ok(())
        })?;
        Ok(Array2::from_shape_vec((table.rows(), width), inputs)
            .expect("each row was visited once"))
    }
}

/// Reserves room for so many values of each row.
fn reserve(table: &Table, width: usize) -> Result<Vec<f32>> {
    let mut values = Vec::new();
    let rows = table.rows();
    let reserved = values.try_reserve_exact(rows.saturating_mul(width));
    reserved
        .map_err(|_| table.error(format!("{rows} rows of {width} values do not fit in memory")))?;
    Ok(values)
}
