//! Narrow weights in safetensors files.
//!
//! Floats are ordinary BF16 or F16 tensors. An (out, in) weight in int8 is an I8 tensor of
//! (out, in + 4), each of whose rows ends in the bytes of its `f32` scale. So a program that does not
//! know of the scales finds the wrong shape, and cannot take the integers for the weights.

use std::io::{self, Write};

use half::{bf16, f16};
use safetensors::tensor::{Dtype, TensorInfo};

use super::reader::TensorFile;
use super::writer::write_blocks;
use crate::array::{RowSelection, check_finite};
use crate::blas::{Narrow, Precision};
use crate::error::Result;
use crate::memory::filled;
use crate::param::{Param, Stored};

/// A file with this key in its metadata has a scale at the end of each row of its I8 matrices.
pub(super) const INT8_KEY: &str = "gemmnet_int8";
pub(super) const SCALE_BYTES: usize = size_of::<f32>();
/// About so many values are read at a time.
const VALUES_PER_READ: usize = 1 << 15;

impl TensorFile<'_> {
    /// Gives each weight in int8 the shape that it has without its scales.
    pub(super) fn hide_scales(&mut self) {
        for info in self.tensors.values_mut() {
            if let (Dtype::I8, [_, columns]) = (info.dtype, &mut info.shape[..])
                && *columns > SCALE_BYTES
            {
                *columns -= SCALE_BYTES;
            }
        }
    }

    /// Reads the values of a parameter. If it may be narrow, they stay in the file's precision, or are
    /// rounded to int8 on request. Only a few rows are ever held as `f32`.
    pub fn stored(&self, name: &str, param: &Param, as_int8: bool) -> Result<Stored> {
        let info = self.tensors.get(name);
        let Some(info) = info.filter(|info| param.can_be_narrow() && info.shape == param.shape())
        else {
            return self.matrix(name, param).map(Stored::from);
        };
        let precision = match info.dtype {
            _ if has_scales(info) => Precision::Int8,
            Dtype::F64 | Dtype::F32 | Dtype::F16 | Dtype::BF16 if as_int8 => Precision::Int8,
            Dtype::BF16 => Precision::Bf16,
            Dtype::F16 => Precision::F16,
            _ => return self.matrix(name, param).map(Stored::from),
        };
        let mut narrow = Narrow::zeros(param.dim()?, precision)?;
        self.for_rows(name, info, |row, numbers, scale| match scale {
            Some(scale) => narrow.set_int8_row(row, numbers, scale),
            None => narrow.set_row(row, numbers),
        })?;
        Ok(narrow.into())
    }

    /// Shows `visit` the place, the numbers and any scale of each row of a finite matrix.
    pub(super) fn for_rows(
        &self,
        name: &str,
        info: &TensorInfo,
        mut visit: impl FnMut(usize, &[f32], Option<f32>),
    ) -> Result<()> {
        let subject = format_args!("tensor `{name}`");
        let (rows, columns) = (info.shape[0], info.shape[1]);
        let row_len = columns + if has_scales(info) { SCALE_BYTES } else { 0 };
        let row_bytes = row_len * info.dtype.bitsize() / 8;
        let rows_per_read = VALUES_PER_READ.div_ceil(row_len);
        let mut buffer = filled(0.0, rows_per_read * row_len, subject)?;
        for first in (0..rows).step_by(rows_per_read) {
            let span = first..rows.min(first + rows_per_read);
            let numbers = &mut buffer[..span.len() * row_len];
            let offset = |row: usize| info.data_offsets.0 + row * row_bytes;
            self.decode(name, info.dtype, (offset(span.start), offset(span.end)), numbers)?;
            check_finite(subject, &RowSelection::Span(span.clone()), numbers)
                .map_err(|error| self.blame(error))?;
            for (row, numbers) in span.zip(numbers.chunks_exact(row_len)) {
                let (numbers, end) = numbers.split_at(columns);
                let bytes = end.first_chunk().map(|end| end.map(|byte| byte as i8 as u8));
                let scale = bytes.map(f32::from_le_bytes);
                if let Some(scale) = scale
                    && numbers.iter().any(|number| !(number * scale).is_finite())
                {
                    let problem = format_args!("{subject}: row {row} has the scale {scale}");
                    return Err(self.wrong(problem));
                }
                visit(row, numbers, scale);
            }
        }
        Ok(())
    }
}

/// Tells whether a tensor is a weight in int8, whose scales have been hidden.
pub(super) fn has_scales(info: &TensorInfo) -> bool {
    let (start, end) = info.data_offsets;
    info.dtype == Dtype::I8 && end - start > info.shape.iter().product()
}

/// Returns the type that holds a narrow weight in a file.
pub(super) fn dtype_of(narrow: &Narrow) -> Dtype {
    match narrow.precision() {
        Precision::F32 => Dtype::F32,
        Precision::Bf16 => Dtype::BF16,
        Precision::F16 => Dtype::F16,
        Precision::Int8 => Dtype::I8,
    }
}

/// Writes a weight in its own type, or else as `f32`.
pub(super) fn write(narrow: &Narrow, dtype: Dtype, to: &mut dyn Write) -> io::Result<()> {
    let (rows, columns) = narrow.dim();
    let mut values = vec![0.0; columns];
    for row in 0..rows {
        if let (Dtype::I8, Some(scales)) = (dtype, narrow.scales()) {
            narrow.copy_numbers(row, &mut values);
            write_blocks(values.iter().map(|&number| (number as i8).to_le_bytes()), to)?;
            to.write_all(&scales[row].to_le_bytes())?;
            continue;
        }
        narrow.copy_row(row, &mut values);
        let values = values.iter().copied();
        match dtype {
            Dtype::BF16 => write_blocks(values.map(|v| bf16::from_f32(v).to_le_bytes()), to)?,
            Dtype::F16 => write_blocks(values.map(|v| f16::from_f32(v).to_le_bytes()), to)?,
            _ => write_blocks(values.map(f32::to_le_bytes), to)?,
        }
    }
    Ok(())
}
