//! A digit as SVG.

use gemmnet::ndarray::ArrayView1;

use crate::digits::SIDE;

const SHADES: u8 = 4;

/// Draws an image as one path for each shade of gray.
pub fn ink(image: ArrayView1<'_, u8>) -> String {
    let path = |shade: u8| {
        let has_shade =
            |byte: u8| (f32::from(byte) / 255.0 * f32::from(SHADES)).round() as u8 == shade;
        let pixels = image.indexed_iter().filter(|&(_, &byte)| has_shade(byte));
        let squares: String =
            pixels.map(|(at, _)| format!("M{} {}h1v1h-1z", at % SIDE, at / SIDE)).collect();
        let opacity = f32::from(shade) / f32::from(SHADES);
        format!("<path opacity='{opacity}' shape-rendering='crispEdges' d='{squares}'/>\n")
    };
    (1..=SHADES).map(path).collect()
}
