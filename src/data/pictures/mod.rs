//! Files of pictures.

mod decode;
mod jpeg;
mod picture;

pub(crate) use decode::{decode, read};
pub(crate) use picture::{Budget, Picture, Size};
