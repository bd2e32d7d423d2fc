//! The packets of a file of sound, none of which may be missing.
//!
//! symphonia is made for players, and passes over damage. Here that would lose words unnoticed.

use std::fmt::Display;
use std::io::{ErrorKind, Read, Seek};

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::errors::Error as Failure;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::well_known::{FORMAT_ID_MP3, FORMAT_ID_WAVE};
use symphonia::core::formats::{FormatId, FormatReader, TrackType};
use symphonia::core::io::{MediaSourceStream, ReadBytes, ReadOnlySource};
use symphonia::core::packet::Packet;
use symphonia::core::units::Duration;

use super::{check_rate, mp3};
use crate::error::{Error, Result};

const EXPECTED: &str = "expected sound as WAV, FLAC, MP3 or Ogg Vorbis";
/// Encoders round the times of their packets, but by less than this many seconds.
const MAX_GAP: f64 = 0.05;
/// A program that writes a WAV file to a pipe claims about 2 or 4 GiB of samples, within this.
const PLACEHOLDER_SLACK: f64 = 65_536.0;

/// Reads all packets of a file without decoding them, which takes a moment even for hours of sound.
pub(super) fn check<F: Read + Seek + Send + Sync>(
    name: &str,
    open: impl Fn() -> Result<F>,
) -> Result<()> {
    let mut packets = Packets::new(name, open()?)?;
    if packets.format() == FORMAT_ID_MP3 {
        let start = Packets::new(name, open()?)?.reader.into_inner().pos();
        mp3::check(&mut packets, open()?, start)?;
    }
    while packets.next()?.is_some() {}
    Ok(())
}

/// One stream of sound. An Ogg file may hold several in a row.
pub(super) struct Track {
    id: u32,
    pub codec: AudioCodecParameters,
    pub rate: u32,
    /// The length that the header gives.
    stated_frames: Option<u64>,
    /// The time at which the last packet ended, in frames.
    end: i64,
}

impl Track {
    fn of(name: &str, reader: &dyn FormatReader) -> Result<Self> {
        let no_sound = || Error::format(name, "it holds no sound");
        let track = reader.default_track(TrackType::Audio).ok_or_else(no_sound)?;
        let codec = track.codec_params.as_ref().and_then(|codec| codec.audio());
        let codec = codec.ok_or_else(no_sound)?.clone();
        let rate = codec.sample_rate.unwrap_or(0);
        check_rate(rate).map_err(|error| Error::format(name, error))?;
        Ok(Self { id: track.id, codec, rate, stated_frames: track.num_frames, end: 0 })
    }

    fn is_short(&self) -> bool {
        self.stated_frames.is_some_and(|stated| i128::from(self.end) < stated.into())
    }

    fn seconds(&self, frames: i64) -> f64 {
        frames as f64 / f64::from(self.rate)
    }
}

pub(super) struct Packets<'a> {
    name: String,
    reader: Box<dyn FormatReader + 'a>,
    pub track: Track,
    /// The track has no packet yet.
    is_track_new: bool,
    /// The number of tracks that packets have come from.
    pub tracks: usize,
    /// This is the size of a frame in a WAV file.
    bytes_per_frame: f64,
}

impl<'a> Packets<'a> {
    pub fn new(name: &str, file: impl Read + Send + Sync + 'a) -> Result<Self> {
        // If it could seek, symphonia would guess the length of an MP3 file from its size.
        let stream = MediaSourceStream::new(Box::new(ReadOnlySource::new(file)), <_>::default());
        let probe = symphonia::default::get_probe();
        let reader = probe.probe(&Hint::new(), stream, <_>::default(), <_>::default());
        let reader = reader.map_err(|failure| match failure {
            Failure::Unsupported(what) if what.contains("probe") => Error::format(name, EXPECTED),
            Failure::Unsupported(what) => Error::format(name, format!("{EXPECTED} ({what})")),
            _ if is_end_of_file(&failure) => Error::format(name, "it is cut short in its header"),
            _ => Error::format(name, format!("its header is damaged ({failure})")),
        })?;
        let track = Track::of(name, &*reader)?;
        Ok(Self {
            name: name.to_owned(),
            reader,
            track,
            is_track_new: true,
            tracks: 0,
            bytes_per_frame: 0.0,
        })
    }

    pub fn next(&mut self) -> Result<Option<Packet>> {
        loop {
            match self.reader.next_packet() {
                Ok(Some(packet)) if packet.track_id != self.track.id => {}
                Ok(Some(packet)) => return self.accept(packet).map(Some),
                Ok(None) if self.is_track_new => return Err(self.wrong("it holds no sound")),
                Ok(None) if self.track.is_short() => return Err(self.cut_short()),
                Ok(None) => return Ok(None),
                Err(Failure::ResetRequired) => self.start_next_track()?,
                Err(failure) if !is_end_of_file(&failure) => return Err(self.damaged(failure)),
                Err(_) if self.has_no_length() => return Ok(None),
                Err(_) => return Err(self.cut_short()),
            }
        }
    }

    pub fn wrong(&self, problem: impl Display) -> Error {
        Error::format(&self.name, problem)
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        let seconds = self.track.seconds(self.track.end);
        self.wrong(format_args!("it is damaged near {seconds:.1} s ({cause})"))
    }

    pub fn cut_short(&self) -> Error {
        self.wrong(format_args!("it is cut short at {:.1} s", self.track.seconds(self.track.end)))
    }

    fn format(&self) -> FormatId {
        self.reader.format_info().format
    }

    /// Tells whether this is a WAV file that was written to a pipe, and so ends where its bytes do.
    fn has_no_length(&self) -> bool {
        let is_placeholder = |frames: u64| {
            let bytes = frames as f64 * self.bytes_per_frame;
            [31, 32].iter().any(|&power| (bytes - 2_f64.powi(power)).abs() < PLACEHOLDER_SLACK)
        };
        self.format() == FORMAT_ID_WAVE && self.track.stated_frames.is_none_or(is_placeholder)
    }

    fn accept(&mut self, mut packet: Packet) -> Result<Packet> {
        if self.format() == FORMAT_ID_MP3 {
            // Where files were joined, the stated length is only that of the first.
            packet.trim_end = Duration::ZERO;
        }
        if self.is_track_new {
            self.bytes_per_frame = packet.data.len() as f64 / packet.dur.get() as f64;
        }
        self.tracks += usize::from(std::mem::take(&mut self.is_track_new));
        let start = packet.pts.get();
        if self.track.seconds(start.saturating_sub(self.track.end)) > MAX_GAP {
            return Err(self.damaged("a piece is missing"));
        }
        self.track.end = start.saturating_add_unsigned(packet.block_dur().get());
        Ok(packet)
    }

    fn start_next_track(&mut self) -> Result<()> {
        let next = Track::of(&self.name, &*self.reader)?;
        if next.rate != self.track.rate {
            let rates = format_args!("from {} to {} Hz", self.track.rate, next.rate);
            return Err(self.wrong(format_args!("its rate changes {rates}")));
        }
        self.track = next;
        self.is_track_new = true;
        Ok(())
    }
}

fn is_end_of_file(failure: &Failure) -> bool {
    matches!(failure, Failure::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof)
}
