//! Finding damage in an MP3 file, which need have neither a length nor checksums.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use super::packets::Packets;
use crate::error::Result;

/// What may lie between frames where files were joined: a tag, or the frame that gives a length.
const JOINTS: [&[u8]; 5] = [b"ID3", b"TAG", b"APETAGEX", b"LYRICS", &[SYNC]];
/// Each frame starts with this byte.
const SYNC: u8 = 0xFF;

/// Checks that the frames follow each other without a gap from the byte `start` of their file, and
/// that the last is whole.
pub(super) fn check(packets: &mut Packets<'_>, file: impl Read + Seek, start: u64) -> Result<()> {
    let mut file = BufReader::new(file);
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start)).map_err(|cause| packets.wrong(cause))?;
    while let Some(packet) = packets.next()? {
        read(&mut file, packet.data.len(), &mut bytes).map_err(|cause| packets.wrong(cause))?;
        if bytes == *packet.data {
            continue;
        }
        if JOINTS.iter().any(|joint| bytes.starts_with(joint)) {
            return Ok(());
        }
        return Err(packets.damaged("a frame is missing"));
    }
    read(&mut file, 1, &mut bytes).map_err(|cause| packets.wrong(cause))?;
    if bytes == [SYNC] { Err(packets.cut_short()) } else { Ok(()) }
}

/// Replaces `bytes` by the next `len` of the file, or by all that are left.
fn read(file: &mut impl Read, len: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
    bytes.clear();
    file.take(len as u64).read_to_end(bytes)
}
