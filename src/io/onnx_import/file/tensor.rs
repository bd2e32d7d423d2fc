//! The values of a tensor, in any of the ways that ONNX stores them.

use half::{bf16, f16};
use ndarray::{ArcArray, IxDyn};

use super::external::ExternalFiles;
use super::messages::TensorProto;
use crate::array::{Shape, Tuple};
use crate::error::{Error, Result};
use crate::memory::collect;

/// The value of `TensorProto.DataLocation` for a tensor in another file.
const EXTERNAL: i32 = 1;

/// The type of a tensor's values, with the number that ONNX gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32 = 1,
    U8 = 2,
    I8 = 3,
    U16 = 4,
    I16 = 5,
    I32 = 6,
    I64 = 7,
    Bool = 9,
    F16 = 10,
    F64 = 11,
    U32 = 12,
    U64 = 13,
    Bf16 = 16,
}

impl Element {
    pub fn of(number: i64) -> Result<Self> {
        use Element::{Bf16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
        let all = [F32, U8, I8, U16, I16, I32, I64, Bool, F16, F64, U32, U64, Bf16];
        all.into_iter().find(|&element| element as i64 == number).ok_or_else(|| {
            let name = match number {
                8 => "strings",
                14 | 15 => "complex numbers",
                17..=26 => "numbers of 8 bits or fewer",
                _ => "unknown",
            };
            Error::invalid(format!("the data type {number} ({name}) is not supported"))
        })
    }

    pub fn is_real(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::F64 | Self::Bf16)
    }

    /// Tells whether arithmetic of this type wraps around within the range that `f32` holds exactly.
    pub fn wraps(self) -> bool {
        !self.is_real() && !matches!(self, Self::I32 | Self::I64 | Self::Bool)
    }

    fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::Bool => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::I64 | Self::F64 | Self::U64 => 8,
        }
    }
}

#[derive(Clone)]
pub struct Tensor {
    pub element: Element,
    pub values: Values,
}

#[derive(Clone)]
pub enum Values {
    Real(ArcArray<f32, IxDyn>),
    Whole(ArcArray<i64, IxDyn>),
}

impl Tensor {
    /// Allocates only as many values as the file really holds.
    pub(super) fn read(proto: TensorProto, external: &mut ExternalFiles<'_>) -> Result<Self> {
        let element = Element::of(proto.data_type().into())?;
        let extents: Option<Vec<_>> = proto.dims.iter().map(|&n| usize::try_from(n).ok()).collect();
        let shape = Shape::new(&extents.ok_or_else(|| Error::invalid("an extent is negative"))?)?;
        let len = shape.elements() * element.bytes();
        let raw = match proto.data_location() {
            EXTERNAL => Some(external.read(&proto.external_data, len)?),
            _ => proto.raw_data.clone().filter(|raw| !raw.is_empty()),
        };
        let values = match raw {
            Some(raw) if raw.len() != len => {
                return Err(Error::shape(
                    "its data",
                    format!("{len} bytes for {shape}"),
                    raw.len(),
                ));
            }
            Some(raw) => from_bytes(element, &shape, &raw)?,
            None => from_fields(element, &shape, &proto)?,
        };
        Ok(Self { element, values })
    }

    pub fn len(&self) -> usize {
        match &self.values {
            Values::Real(values) => values.len(),
            Values::Whole(values) => values.len(),
        }
    }
}

fn array<T>(
    shape: &[usize],
    values: impl ExactSizeIterator<Item = T>,
) -> Result<ArcArray<T, IxDyn>> {
    let count = values.len();
    ArcArray::from_shape_vec(shape, collect(values, "a tensor")?).map_err(|_| {
        Error::shape("its data", format!("a value for each place of {}", Tuple(shape)), count)
    })
}

fn from_bytes(element: Element, shape: &[usize], raw: &[u8]) -> Result<Values> {
    macro_rules! read {
        ($kind:ident, $stored:ty, $convert:expr) => {{
            let stored = raw.as_chunks().0.iter().map(|&bytes| <$stored>::from_le_bytes(bytes));
            Values::$kind(array(shape, stored.map($convert))?)
        }};
    }
    Ok(match element {
        Element::F32 => read!(Real, f32, f32::from),
        Element::F16 => read!(Real, f16, f32::from),
        Element::Bf16 => read!(Real, bf16, f32::from),
        Element::F64 => read!(Real, f64, narrowed),
        Element::Bool => read!(Whole, u8, |byte| i64::from(byte != 0)),
        Element::U8 => read!(Whole, u8, i64::from),
        Element::I8 => read!(Whole, i8, i64::from),
        Element::U16 => read!(Whole, u16, i64::from),
        Element::I16 => read!(Whole, i16, i64::from),
        Element::U32 => read!(Whole, u32, i64::from),
        Element::I32 => read!(Whole, i32, i64::from),
        Element::U64 => read!(Whole, u64, signed),
        Element::I64 => read!(Whole, i64, i64::from),
    })
}

fn from_fields(element: Element, shape: &[usize], proto: &TensorProto) -> Result<Values> {
    let short = proto.int32_data.iter().copied();
    Ok(match element {
        Element::F32 => Values::Real(array(shape, proto.float_data.iter().copied())?),
        Element::F64 => {
            Values::Real(array(shape, proto.double_data.iter().copied().map(narrowed))?)
        }
        Element::F16 => Values::Real(array(shape, short.map(|n| f16::from_bits(n as u16).into()))?),
        Element::Bf16 => {
            Values::Real(array(shape, short.map(|n| bf16::from_bits(n as u16).into()))?)
        }
        Element::I64 => Values::Whole(array(shape, proto.int64_data.iter().copied())?),
        Element::U32 | Element::U64 => {
            Values::Whole(array(shape, proto.uint64_data.iter().copied().map(signed))?)
        }
        _ => Values::Whole(array(shape, short.map(i64::from))?),
    })
}

/// A mask of the lowest `f64` stays finite, so that 0 times it is still 0.
fn narrowed(value: f64) -> f32 {
    if value.is_finite() { (value as f32).clamp(f32::MIN, f32::MAX) } else { value as f32 }
}

/// No network takes a whole number this large, so it need not stay exact to be refused.
fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
