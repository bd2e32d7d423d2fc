//! A history as a picture of its curves.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::report::{Epoch, History};
use crate::error::{Error, Result};

const PANEL_SIZE: (u32, u32) = (520, 380);
const FONT: &str = "sans-serif";
/// Beyond this many epochs, a dot on each would hide the line.
const MOST_DOTS: usize = 40;

// Okabe and Ito's blue and vermilion, which colour-blind readers can tell apart.
const TRAINING: Series = Series { name: "training", color: RGBColor(0, 114, 178) };
const VALIDATION: Series = Series { name: "validation", color: RGBColor(213, 94, 0) };

struct Series {
    name: &'static str,
    color: RGBColor,
}

struct Curve {
    series: Series,
    points: Vec<(usize, f64)>,
}

struct Panel {
    title: &'static str,
    curves: Vec<Curve>,
    legend: SeriesLabelPosition,
}

impl History {
    /// An SVG of the losses by epoch, and beside it the validation accuracy if there is one.
    /// It needs at least one finished epoch, and the feature `plots`.
    pub fn to_svg(&self) -> Result<String> {
        let last =
            self.last().ok_or_else(|| Error::invalid("there is no finished epoch to plot"))?;
        let panels = self.panels();
        let size = (PANEL_SIZE.0 * panels.len() as u32, PANEL_SIZE.1);
        let mut svg = String::new();
        {
            let canvas = SVGBackend::with_string(&mut svg, size).into_drawing_area();
            canvas.fill(&WHITE).map_err(Error::other)?;
            for (area, panel) in canvas.split_evenly((1, panels.len())).iter().zip(panels) {
                panel.draw(area, last.epoch).map_err(Error::other)?;
            }
            canvas.present().map_err(Error::other)?;
        }
        Ok(svg)
    }

    fn panels(&self) -> Vec<Panel> {
        let curve = |series, value: fn(&Epoch) -> Option<f64>| {
            let points =
                self.epochs().iter().filter_map(|epoch| Some((epoch.epoch, value(epoch)?)));
            let points: Vec<_> = points.collect();
            (!points.is_empty()).then_some(Curve { series, points })
        };
        let training = curve(TRAINING, |epoch| Some(epoch.loss));
        let validation = curve(VALIDATION, |epoch| Some(epoch.validation?.loss));
        let accuracy = curve(VALIDATION, |epoch| Some(100.0 * epoch.validation?.accuracy?));

        let curves = training.into_iter().chain(validation).collect();
        let loss = Panel { title: "loss", curves, legend: SeriesLabelPosition::UpperRight };
        let accuracy = accuracy.map(|curve| Panel {
            title: "accuracy (%)",
            curves: vec![curve],
            legend: SeriesLabelPosition::LowerRight,
        });
        std::iter::once(loss).chain(accuracy).collect()
    }
}

impl Panel {
    fn draw(
        self,
        area: &DrawingArea<SVGBackend<'_>, Shift>,
        epochs: usize,
    ) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let mut chart = ChartBuilder::on(area)
            .caption(self.title, (FONT, 20))
            .margin(16)
            .x_label_area_size(40)
            .y_label_area_size(56)
            .build_cartesian_2d(0..epochs + 1, self.value_range())?;
        chart
            .configure_mesh()
            .max_light_lines(1)
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.1))
            .label_style((FONT, 15))
            .x_desc("epoch")
            .y_label_formatter(&|&value| axis_label(value))
            .draw()?;
        for Curve { series, points } in self.curves {
            let style = series.color.filled().stroke_width(2);
            let dot = if points.len() <= MOST_DOTS { 3 } else { 0 };
            chart
                .draw_series(LineSeries::new(points, style).point_size(dot))?
                .label(series.name)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
        chart
            .configure_series_labels()
            .position(self.legend)
            .background_style(WHITE.mix(0.8))
            .label_font((FONT, 15))
            .draw()
    }

    /// Covers every value with a margin, which gives even a flat curve a height.
    fn value_range(&self) -> Range<f64> {
        let values = || self.curves.iter().flat_map(|curve| &curve.points).map(|point| point.1);
        let low = values().fold(f64::INFINITY, f64::min);
        let high = values().fold(f64::NEG_INFINITY, f64::max);
        let margin = (0.05 * (high - low)).max(1e-3 * high.abs()).max(1e-9);
        low - margin..high + margin
    }
}

/// Short at any size: a loss may be 10⁻⁸ or 10¹⁰.
fn axis_label(value: f64) -> String {
    // Ticks are round numbers but for the error of their sums, which f32 drops.
    match value as f32 {
        0.0 => "0".to_owned(),
        tick if (1e-3..1e5).contains(&tick.abs()) => tick.to_string(),
        tick => format!("{tick:e}"),
    }
}
