//! Augmenting the images of a data set together with the targets that are pictures of them.

use super::image_augmentation::Resampling;
use super::{Dataset, Example, Field, ImageAugmentation};
use crate::array::Tuple;
use crate::error::{Error, Result};
use crate::loss::Link;

/// A target that shows the same scene as the input, and so has to move with it.
struct TargetPicture {
    /// Its place among the targets.
    target: usize,
    /// Its channels, height and width.
    shape: [usize; 3],
}

impl Dataset<'_> {
    /// Changes each image anew in every epoch, before it is trained on and never for validation.
    /// The trainer's seed decides the changes. The data set's one input must be (B, C, H, W) or
    /// (B, H, W).
    ///
    /// A target that is a picture or a mask moves with its input, and so do weights of its pixels.
    /// That is a target of (B, H, W) or (B, K, H, W), also at a whole multiple or fraction of the
    /// input's size, or one that is the input flattened. It is never erased. Labels, and any target of
    /// only 0 and 1, are taken from the nearest pixel. A picture of any other size is an error.
    pub fn augment_images(mut self, changes: ImageAugmentation) -> Result<Self> {
        changes.check()?;
        let images = match &self.inputs[..] {
            [input] if input.lengths().is_none() => input.array(),
            _ => None,
        };
        let Some(images) = images else {
            return Err(Error::invalid(
                "`augment_images` needs one input that is an array; for any other data, call \
                 `ImageAugmentation::apply` from `augment`",
            ));
        };
        let extents = images.extents();
        let Some(shape) = image_shape(&extents) else {
            return Err(Error::shape("images", "(B, C, H, W) or (B, H, W)", Tuple(&extents)));
        };
        let mut pictures = Vec::new();
        for (target, field) in self.targets.iter().enumerate().filter(|_| !changes.keeps_targets) {
            pictures
                .extend(picture_shape(field, shape)?.map(|shape| TargetPicture { target, shape }));
        }
        self.image_changes.push(changes);
        Ok(self.augment(move |example| {
            let seed = example.seed();
            changes.apply(example.input(0), shape, seed)?;
            move_targets(&changes, &pictures, shape[1], example)
        }))
    }
}

/// Returns the channels, height and width of a batch of images.
fn image_shape(extents: &[usize]) -> Option<[usize; 3]> {
    match *extents {
        [_, channels, height, width] => Some([channels, height, width]),
        [_, height, width] => Some([1, height, width]),
        _ => None,
    }
}

/// Returns the shape of a target, if it is a picture of an input of this shape.
fn picture_shape(target: &Field<'_>, input: [usize; 3]) -> Result<Option<[usize; 3]>> {
    let Some(array) = target.array().filter(|array| array.lengths().is_none()) else {
        return Ok(None);
    };
    let extents = array.extents();
    let [_, input_height, input_width] = input;
    let Some(shape) = image_shape(&extents) else {
        let is_flattened = |shape: &[usize; 3]| extents[1..] == [shape.iter().product::<usize>()];
        return Ok([input, [1, input_height, input_width]].into_iter().find(is_flattened));
    };
    let [_, height, width] = shape;
    if height * width == 1 {
        return Ok(None);
    }
    let has_same_aspect = height * input_width == width * input_height;
    if has_same_aspect && height.max(input_height).is_multiple_of(height.min(input_height)) {
        return Ok(Some(shape));
    }
    // A small matrix, such as the one-hot digits of a number, is no picture.
    if extents.len() == 3 && (2 * height < input_height || 2 * width < input_width) {
        return Ok(None);
    }
    let expected = format!(
        "pictures of {input_height} × {input_width} pixels or of a whole multiple or fraction of that, \
         to move with the images; or `keep_targets`"
    );
    Err(Error::shape("targets", expected, Tuple(&extents)))
}

fn move_targets(
    changes: &ImageAugmentation,
    pictures: &[TargetPicture],
    input_height: usize,
    example: &mut Example<'_>,
) -> Result<()> {
    let seed = example.seed();
    let mut unmoved_weights = example.position_weights.clone();
    for picture in pictures {
        let [_, height, width] = picture.shape;
        let zoom = height as f32 / input_height as f32;
        let link = example.links[picture.target];
        let values = example.target(picture.target);
        // A blend would spread a missing value to its neighbours.
        let is_nearest = holds_labels(values, link) || values.iter().any(|value| value.is_nan());
        changes.warp(values, picture.shape, seed, Resampling { is_nearest, zoom })?;

        if let Some(span) = unmoved_weights.take_if(|span| span.len() == height * width) {
            let weights = &mut example.values[span];
            changes.warp(weights, [1, height, width], seed, Resampling { is_nearest, zoom })?;
        }
    }
    Ok(())
}

/// Tells whether a blend of two pixels would be no value that the target can have.
fn holds_labels(values: &[f32], link: Option<Link>) -> bool {
    match link {
        Some(Link::Identity) => values.iter().all(|&value| value == 0.0 || value == 1.0),
        _ => values.iter().all(|&value| value == value as i32 as f32),
    }
}
