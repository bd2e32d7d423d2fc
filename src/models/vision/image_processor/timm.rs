//! The sizes in timm's `config.json`.

use super::filter::{Filter, Library};
use super::framing::{Framing, MAX_SIDE, Resize};
use super::upright::Sides;
use crate::error::Result;
use crate::models::files::config::Config;

const FILTERS: [(&str, Filter); 4] = [
    ("bicubic", Filter::Bicubic),
    ("bilinear", Filter::Bilinear),
    ("lanczos", Filter::Lanczos),
    ("nearest", Filter::Nearest),
];

pub fn framing(settings: &Config) -> Result<Framing> {
    settings.only("crop_mode", "center")?;
    let expected = format!("3 colours and a square of at most {MAX_SIDE} pixels a side");
    let is_square =
        |size: &[usize; 3]| size[0] == 3 && size[1] == size[2] && (1..=MAX_SIDE).contains(&size[2]);
    let [_, side, _] = settings.checked("input_size", [0; 3], expected, is_square)?;
    Ok(Framing {
        resize: Resize::before_crop(settings, side)?,
        kept: Sides::square(side),
        filter: settings.choice("interpolation", &FILTERS)?.unwrap_or(Filter::Bicubic),
        library: Library::Timm,
    })
}
