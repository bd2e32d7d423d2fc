//! The sizes in transformers' `preprocessor_config.json`.

use serde_json::{Value, json};

use super::filter::{Filter, Library};
use super::framing::{Framing, MAX_SIDE, Resize};
use super::upright::Sides;
use crate::error::Result;
use crate::models::files::config::Config;
use crate::models::vision::processor_class::ProcessorClass;

/// `resample` is the number of a filter in Pillow.
const FILTERS: [Filter; 4] = [Filter::Nearest, Filter::Lanczos, Filter::Bilinear, Filter::Bicubic];
/// From this size on, ConvNeXt's processor stretches a picture and cuts nothing off.
const CONVNEXT_STRETCHES_FROM: usize = 384;

pub fn framing(settings: &Config, model: &Config) -> Result<Framing> {
    let class = ProcessorClass::of(settings, model)?;
    let settings = &class.with_defaults(settings);
    model.only("num_channels", 3)?;
    settings.only("auto_map", json!({}))?;
    settings.only("do_resize", true)?;
    settings.only("do_pad", false)?;
    settings.only("data_format", "channels_first")?;
    settings.only("input_data_format", "channels_last")?;

    let mut resize = size(settings, "size", settings.get("default_to_square")? == Some(true))?;
    let kept = match (class, resize) {
        (ProcessorClass::ConvNext, Resize::ShorterSide(side)) => {
            settings.only("do_center_crop", false)?;
            resize = match side {
                ..CONVNEXT_STRETCHES_FROM => Resize::before_crop(settings, side)?,
                _ => Resize::Exactly(Sides::square(side)),
            };
            Sides::square(side)
        }
        (ProcessorClass::ConvNext, _) => {
            return Err(settings.wrong("ConvNeXt's `size` must be a `shortest_edge`"));
        }
        _ => crop(settings, resize)?,
    };
    let expected = "0 to 3, for nearest, Lanczos, bilinear or bicubic";
    let filter = settings.checked("resample", 0, expected, |&number| number < FILTERS.len())?;
    Ok(Framing { resize, kept, filter: FILTERS[filter], library: Library::Transformers })
}

/// Returns the sides that are kept of a resized picture.
fn crop(settings: &Config, resize: Resize) -> Result<Sides> {
    if settings.get("do_center_crop")? != Some(true) {
        let problem =
            "a `size` of `shortest_edge` needs `do_center_crop`, to give pictures one size";
        return match resize {
            Resize::Exactly(sides) => Ok(sides),
            Resize::ShorterSide(_) => Err(settings.wrong(problem)),
        };
    }
    let least = resize.least();
    match size(settings, "crop_size", true)? {
        Resize::Exactly(kept) if kept.height <= least.height && kept.width <= least.width => {
            Ok(kept)
        }
        _ => Err(settings.wrong("`crop_size` must be a height and a width that fit into `size`")),
    }
}

/// Reads a size in any of its forms. One number stands for a square, or else for the shorter side.
fn size(settings: &Config, key: &str, is_square: bool) -> Result<Resize> {
    let mut found: Value = settings.get(key)?.unwrap_or_default();
    if let Some(entries) = found.as_object_mut() {
        entries.retain(|_, entry| !entry.is_null());
    }
    let side = |value: &Value| {
        let side = usize::try_from(value.as_u64()?).ok()?;
        (1..=MAX_SIDE).contains(&side).then_some(side)
    };
    let exactly = |height: &Value, width: &Value| {
        Some(Resize::Exactly(Sides { height: side(height)?, width: side(width)? }))
    };
    let resize = match &found {
        Value::Array(pair) if pair.len() == 2 => exactly(&pair[0], &pair[1]),
        Value::Object(entries) if entries.len() == 2 => exactly(&found["height"], &found["width"]),
        Value::Object(entries) if entries.len() == 1 => {
            side(&found["shortest_edge"]).map(Resize::ShorterSide)
        }
        _ if is_square => exactly(&found, &found),
        _ => side(&found).map(Resize::ShorterSide),
    };
    resize.ok_or_else(|| {
        let known = format!("a `height` and a `width`, or a `shortest_edge`, from 1 to {MAX_SIDE}");
        settings.not_implemented(key, &found, &known)
    })
}
