//! An accumulator takes a column's scales, categories or cycles from the training rows.

use super::variable::Coding;
use super::vocabulary::Vocabulary;
use crate::table::infer::kind::Content;
use crate::table::infer::profile::{Group, Tally};
use crate::table::read::cell::{Cell, Clock, Scale};
use crate::table::read::date::Cycle;
use crate::table::text::{counted, quoted};

pub enum Accumulator {
    /// There is a scale for each unit.
    Numbers(Vec<(Scale, Moments)>),
    Text(Tally),
    Times {
        clock: Clock,
        days: Moments,
        places: Box<[Moments; 3]>,
        strays: Group,
    },
}

impl Accumulator {
    pub fn new(content: Content, most_categories: usize) -> Self {
        match content {
            Content::Numbers { units, has_bounds } => {
                let scale = |unit: &String| Scale {
                    unit: unit.clone(),
                    other_units: units.iter().filter(|&other| other != unit).cloned().collect(),
                    reads_bounds: has_bounds,
                    ..Scale::default()
                };
                Self::Numbers(units.iter().map(|unit| (scale(unit), Moments::NONE)).collect())
            }
            Content::Text => Self::Text(Tally::new(most_categories)),
            Content::Times(clock) => {
                let places = Box::new([Moments::NONE; 3]);
                Self::Times { clock, days: Moments::NONE, places, strays: Group::default() }
            }
        }
    }

    pub fn add(&mut self, line: u64, cell: &Cell<'_>) -> Result<(), String> {
        match self {
            Self::Numbers(scales) => {
                for (scale, moments) in scales {
                    scale.value(cell)?.into_iter().for_each(|value| moments.add(value));
                }
            }
            Self::Text(texts) => texts.add(cell.text),
            Self::Times { clock, days, places, strays } => match clock.days(cell)? {
                Some(time) => {
                    days.add(time);
                    places
                        .iter_mut()
                        .zip(Cycle::ALL)
                        .for_each(|(places, cycle)| places.add(cycle.place(time)));
                }
                None => strays.add(line, cell.text),
            },
        }
        Ok(())
    }

    /// Returns the coding of each of the column's variables, and adds a notice for each guess.
    pub fn finish(
        self,
        exact_spelling: bool,
        notices: &mut Vec<String>,
    ) -> Result<Vec<Coding>, String> {
        match self {
            Self::Numbers(scales) => {
                notices.extend(scales.iter().filter_map(|(_, moments)| moments.likely_marker()));
                scales
                    .into_iter()
                    .map(|(scale, moments)| moments.fit(scale).map(Coding::Numeric))
                    .collect()
            }
            Self::Text(texts) => {
                let (vocabulary, aliases) = Vocabulary::fit(texts.iter(), exact_spelling);
                notices.extend(aliases.first().map(|alias| {
                    let rarer = quoted(&alias.spelling);
                    let name = quoted(&alias.name);
                    format!("spellings such as {rarer} and {name} are read as one; the option `exact_spelling` keeps them apart")
                }));
                Ok(vec![Coding::Categorical(vocabulary)])
            }
            Self::Times { clock, days, places, strays } => {
                notices.extend(strays.first.map(|first| {
                    let cells = counted(strays.count, "cell");
                    let text = quoted(&first.text);
                    format!(
                        "no date or time is read from {cells}, such as {text} on line {}",
                        first.line
                    )
                }));
                // Over less than half a cycle, the place in it only repeats the trend.
                let cycles = Cycle::ALL.into_iter().zip(*places).filter(|(cycle, places)| {
                    days.spread() >= cycle.days() / 2.0 && places.spread() > 1e-6
                });
                let trend = Coding::Trend(clock, days.fit(Scale::default())?);
                Ok([trend]
                    .into_iter()
                    .chain(cycles.map(|(cycle, _)| Coding::Cycle(clock, cycle)))
                    .collect())
            }
        }
    }
}

/// Moments sum up a stream of numbers.
#[derive(Clone, Copy)]
pub struct Moments {
    count: usize,
    mean: f64,
    squares: f64,
    lowest: f64,
    lowest_count: usize,
    second_lowest: f64,
    highest: f64,
}

impl Moments {
    const NONE: Self = Self {
        count: 0,
        mean: 0.0,
        squares: 0.0,
        lowest: f64::INFINITY,
        lowest_count: 0,
        second_lowest: f64::INFINITY,
        highest: f64::NEG_INFINITY,
    };

    fn add(&mut self, value: f64) {
        // Welford's update does not cancel when the mean dwarfs the spread.
        self.count += 1;
        let delta = value - self.mean;
        self.mean += delta / self.count as f64;
        self.squares += delta * (value - self.mean);

        self.highest = self.highest.max(value);
        if value < self.lowest {
            self.second_lowest = self.lowest;
            self.lowest = value;
            self.lowest_count = 1;
        } else if value == self.lowest {
            self.lowest_count += 1;
        } else {
            self.second_lowest = self.second_lowest.min(value);
        }
    }

    fn spread(&self) -> f64 {
        self.highest - self.lowest
    }

    /// Tells whether the numbers differ by no more than rounding, as 0.3 and 0.1 + 0.2 do.
    fn are_constant(&self) -> bool {
        let is_f32 = |value: f64| value.fract() != 0.0 && f64::from(value as f32) == value;
        let was_f32 =
            self.second_lowest == self.highest && (is_f32(self.lowest) || is_f32(self.highest));
        let epsilon = if was_f32 { f32::EPSILON.into() } else { 64.0 * f64::EPSILON };
        // What is left of a difference that should be 0 is as large as the rounding of its terms.
        let holds_zero = self.lowest <= 0.0 && self.highest >= 0.0 && self.count > 0;
        self.spread() <= epsilon * if holds_zero { 1.0 } else { self.mean.abs() }
    }

    fn fit(&self, scale: Scale) -> Result<Scale, String> {
        let mean = self.mean;
        let deviation = (self.squares / self.count as f64).sqrt();
        if self.are_constant() || deviation == 0.0 {
            // With this deviation, no likely value makes a large input.
            return Ok(Scale {
                mean,
                deviation: mean.abs().max(1.0),
                range: Some([mean; 2]),
                ..scale
            });
        }
        match deviation.is_finite() {
            true => {
                Ok(Scale { mean, deviation, range: Some([self.lowest, self.highest]), ..scale })
            }
            false => Err("its numbers are too large to standardise".to_owned()),
        }
    }

    /// Returns a notice of a value such as −999 that stands, again and again, far below the others.
    fn likely_marker(&self) -> Option<String> {
        let Self { lowest, lowest_count, second_lowest, highest, .. } = *self;
        let stands_apart =
            lowest <= -9.0 && second_lowest > lowest / 2.0 && second_lowest < highest;
        (stands_apart && lowest.fract() == 0.0 && lowest_count >= 3).then(|| {
            format!(
                "{lowest} stands in {lowest_count} rows, far below the rest; if it means no value, \
                 use the option `missing`"
            )
        })
    }
}
