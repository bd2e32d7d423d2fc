//! A picture of the confusion matrix, and of the digits that were misread.

use gemmnet::ndarray::{Array1, Array2};
use gemmnet::{Result, metrics};

use crate::digits::{CLASSES, Digits, SIDE};
use crate::ink::ink;

/// A poor model misreads thousands of digits, of which only the first are drawn.
const MOST_DRAWN: usize = 200;
const DIGITS_PER_ROW: usize = 12;
/// The width of a count in the matrix, and of a digit with its margin.
const CELL: usize = 40;
/// The height of a digit with its caption.
const ROW_HEIGHT: usize = 52;
const TOP: usize = 64;
const MATRIX_LEFT: usize = CELL;
const DIGITS_LEFT: usize = MATRIX_LEFT + (CLASSES + 1) * CELL;

pub fn to_svg(digits: &Digits, predicted: &Array1<usize>) -> Result<String> {
    let (labels, counts) =
        (&digits.labels, metrics::confusion_matrix(&digits.labels, predicted, CLASSES)?);
    let misread: Vec<_> = (0..labels.len()).filter(|&row| labels[row] != predicted[row]).collect();
    let drawn = &misread[..misread.len().min(MOST_DRAWN)];

    let width = DIGITS_LEFT + (DIGITS_PER_ROW + 1) * CELL;
    let height =
        TOP + CELL + (CLASSES * CELL).max(drawn.len().div_ceil(DIGITS_PER_ROW) * ROW_HEIGHT);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='12' text-anchor='middle'>\n\
         <rect width='{width}' height='{height}' fill='white'/>\n"
    );
    svg += &matrix(&counts);
    let rest = if drawn.len() < misread.len() {
        format!("; the first {MOST_DRAWN}")
    } else {
        String::new()
    };
    let title =
        format!("{} of {} digits misread{rest}, as label → reading", misread.len(), labels.len());
    svg += &text(DIGITS_LEFT + DIGITS_PER_ROW * CELL / 2, TOP / 2, &title);
    for (place, &row) in drawn.iter().enumerate() {
        let left = DIGITS_LEFT + place % DIGITS_PER_ROW * CELL;
        let top = TOP + place / DIGITS_PER_ROW * ROW_HEIGHT;
        svg += &format!("<g transform='translate({left} {top})'><title>test digit {row}</title>\n");
        svg += &ink(digits.images.bytes().row(row));
        svg += &text(SIDE / 2, SIDE + 12, &format!("{}→{}", labels[row], predicted[row]));
        svg += "</g>\n";
    }
    Ok(svg + "</svg>\n")
}

fn text(x: usize, y: usize, words: &str) -> String {
    format!("<text x='{x}' y='{y}'>{words}</text>\n")
}

/// Draws right readings in green, and wrong ones in a red that deepens with their number.
fn matrix(counts: &Array2<usize>) -> String {
    let errors = counts.indexed_iter().filter(|((label, reading), _)| label != reading);
    let worst = errors.map(|(_, &count)| count).fold(1, usize::max);
    let title = "Labels in rows, readings in columns";
    let mut svg = text(MATRIX_LEFT + CLASSES * CELL / 2, TOP / 2, title);
    let centre = |left: usize, place: usize| left + place * CELL + CELL / 2;
    for class in 0..CLASSES {
        svg += &text(centre(MATRIX_LEFT, class), TOP - 6, &class.to_string());
        svg += &text(MATRIX_LEFT - 12, centre(TOP, class) + 4, &class.to_string());
    }
    for ((label, reading), &count) in counts.indexed_iter() {
        let (x, y) = (MATRIX_LEFT + reading * CELL, TOP + label * CELL);
        let (colour, opacity) = match label == reading {
            true => ("seagreen", 0.3),
            false => ("crimson", 0.7 * count as f32 / worst as f32),
        };
        svg += &format!(
            "<rect x='{x}' y='{y}' width='{CELL}' height='{CELL}' fill='{colour}' \
             fill-opacity='{opacity:.2}' stroke='lightgray'/>\n"
        );
        if count > 0 {
            svg += &text(x + CELL / 2, y + CELL / 2 + 4, &count.to_string());
        }
    }
    svg
}
