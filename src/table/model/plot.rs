//! Draws a model's predictions against the truth.

use std::collections::BTreeMap;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::prediction::{Answer, Scorer};
use super::table_model::{NO_TARGET, TableModel};
use crate::error::{Error, Result};
use crate::table::encode::binding::Truth;
use crate::table::read::Table;
use crate::table::text::shortened;

const SIDE: u32 = 640;
const FONT: &str = "sans-serif";
/// This is Okabe and Ito's blue, as in the training curves.
const BLUE: RGBColor = RGBColor(0, 114, 178);
/// More dots than this would only make the file large.
const MOST_DOTS: usize = 5_000;
/// Beyond this many classes, the rarest share one row and one column.
const MOST_CLASSES: usize = 20;
const LONGEST_LABEL: usize = 18;

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

impl TableModel {
    /// Returns an SVG of the predicted against the true amounts, or of the confusion matrix, for the
    /// rows that have a target. It needs the feature `plots`.
    pub fn plot(&self, table: &Table) -> Result<String> {
        let mut scorer = Scorer::default();
        let mut dots = Vec::new();
        let mut confusions = BTreeMap::new();
        self.compare(table, |truth, answer| {
            scorer.add(truth, &answer);
            match (truth, answer) {
                (Truth::Amount(truth), Answer::Amount(amount)) => dots.push((truth, amount)),
                (truth, Answer::Class { index, .. }) => {
                    let class = if let Truth::Class(class) = truth { Some(class) } else { None };
                    *confusions.entry([class, Some(index)]).or_default() += 1;
                }
                _ => {}
            }
        })?;
        let score = scorer.score().ok_or_else(|| table.error(NO_TARGET))?;
        let title = format!("{}, {score}", shortened(&self.encoder().codebook.target.name, 36));
        let mut svg = String::new();
        let draw = |canvas: Canvas<'_>| {
            canvas.fill(&WHITE)?;
            let area = canvas.margin(16, 16, 16, 32).titled(&title, (FONT, 20))?;
            match self.encoder().classes() {
                Some(classes) => draw_matrix(&area, classes, &confusions)?,
                None => draw_dots(&area, &dots)?,
            }
            canvas.present()
        };
        draw(SVGBackend::with_string(&mut svg, (SIDE, SIDE)).into_drawing_area())
            .map_err(Error::other)?;
        Ok(svg)
    }
}

fn draw_dots(area: &Canvas<'_>, dots: &[(f64, f64)]) -> Drawn {
    // The axes are in f64, but an amount past f32's range would overflow their arithmetic.
    let bounded = |value: f64| value.clamp(f32::MIN.into(), f32::MAX.into());
    let shown = dots.iter().step_by(dots.len().div_ceil(MOST_DOTS));
    let shown: Vec<_> = shown.map(|&(truth, amount)| (bounded(truth), bounded(amount))).collect();
    let values = || shown.iter().flat_map(|&(truth, amount)| [truth, amount]);
    let low = values().fold(f64::INFINITY, f64::min);
    let high = values().fold(f64::NEG_INFINITY, f64::max);
    let margin = (0.04 * (high - low)).max(1e-9 * high.abs()).max(1e-30);
    let low = low - margin;
    let high = high + margin;
    // Ticks are round numbers but for the error of their sums, which this precision drops.
    let decimals = (2.0 - (high - low).log10()).max(0.0) as usize;
    let label = |value: &f64| match high.abs().max(low.abs()) {
        1e-4..1e9 => format!("{value:.decimals$}"),
        _ => format!("{value:.3e}"),
    };
    let mut chart = ChartBuilder::on(area)
        .margin_top(8)
        .x_label_area_size(48)
        .y_label_area_size(88)
        .build_cartesian_2d(low..high, low..high)?;
    chart
        .configure_mesh()
        .x_labels(7)
        .y_labels(7)
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style((FONT, 15))
        .x_desc("true")
        .y_desc("predicted")
        .x_label_formatter(&label)
        .y_label_formatter(&label)
        .draw()?;
    let color = BLUE.mix(if shown.len() > 500 { 0.25 } else { 0.6 });
    chart.draw_series(shown.iter().map(|&dot| Circle::new(dot, 3, color.filled())))?;
    chart.draw_series(LineSeries::new([(low, low), (high, high)], BLACK.mix(0.7))).map(drop)
}

/// Draws the counts of pairs of a true and a predicted class. `None` is a class that training lacked.
fn draw_matrix(
    area: &Canvas<'_>,
    classes: &[String],
    confusions: &BTreeMap<[Option<usize>; 2], usize>,
) -> Drawn {
    let mut sizes = BTreeMap::<usize, usize>::new();
    for (pair, count) in confusions {
        pair.iter().flatten().for_each(|&class| *sizes.entry(class).or_default() += count);
    }
    let mut shown: Vec<_> = sizes.keys().copied().collect();
    shown.sort_by_key(|class| std::cmp::Reverse(sizes[class]));
    shown.truncate(MOST_CLASSES);
    shown.sort_unstable();
    let place = |class: Option<usize>| class.and_then(|class| shown.binary_search(&class).ok());
    let mut labels: Vec<_> =
        shown.iter().map(|&class| shortened(&classes[class], LONGEST_LABEL)).collect();
    if confusions.keys().flatten().any(|&class| place(class).is_none()) {
        labels.push("(others)".to_owned());
    }
    let mut counts = vec![vec![0; labels.len()]; labels.len()];
    for (pair, count) in confusions {
        let [row, column] = pair.map(|class| place(class).unwrap_or(shown.len()));
        counts[row][column] += count;
    }

    let longest = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0) as i32;
    let gutter = 40 + 8 * longest;
    let (width, height) = area.dim_in_pixel();
    let side = (width.min(height) as i32 - gutter - 8) / labels.len() as i32;
    let middle = side * labels.len() as i32 / 2;
    let bottom = 8 + side * labels.len() as i32;
    let style = |align| TextStyle::from((FONT, 15)).pos(Pos::new(align, VPos::Center));
    let upright = |align| style(align).transform(FontTransform::Rotate270);
    let are_labels_wide = 8 * longest > side;
    for (row, (label, counts)) in (0..).zip(labels.iter().zip(&counts)) {
        let top = 8 + row * side;
        let centre = row * side + side / 2;
        area.draw_text(label, &style(HPos::Right), (gutter - 8, 8 + centre))?;
        let below = if are_labels_wide { upright(HPos::Right) } else { style(HPos::Center) };
        area.draw_text(
            label,
            &below,
            (gutter + centre, bottom + if are_labels_wide { 8 } else { 16 }),
        )?;
        let total = counts.iter().sum::<usize>().max(1);
        for (column, &count) in (0..).zip(counts) {
            let left = gutter + column * side;
            let share = count as f64 / total as f64;
            let corners = [(left, top), (left + side - 1, top + side - 1)];
            area.draw(&Rectangle::new(corners, BLUE.mix(0.04 + 0.96 * share).filled()))?;
            if count > 0 {
                let text = count.to_string();
                let ink = if share > 0.6 { &WHITE } else { &BLACK };
                let font = (FONT, (2 * side / text.len() as i32).min(17));
                let ink =
                    TextStyle::from(font).pos(Pos::new(HPos::Center, VPos::Center)).color(ink);
                area.draw_text(&text, &ink, (left + side / 2, top + side / 2))?;
            }
        }
    }
    area.draw_text("true", &upright(HPos::Center), (8, 8 + middle))?;
    let below_labels = bottom + if are_labels_wide { gutter - 8 } else { 40 };
    area.draw_text("predicted", &style(HPos::Center), (gutter + middle, below_labels))
}
