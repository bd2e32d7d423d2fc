//! From the packets of a file to its samples.

use std::io::Read;

use symphonia::core::codecs::audio::AudioDecoder;
use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;

use super::Block;
use super::packets::Packets;
use crate::error::Result;

pub(super) struct Decoder<'a> {
    packets: Packets<'a>,
    codec: Box<dyn AudioDecoder>,
    /// The track that the codec is for, counted from 1.
    track: usize,
    samples: Vec<f32>,
}

impl<'a> Decoder<'a> {
    pub fn new(name: &str, file: impl Read + Send + Sync + 'a) -> Result<Self> {
        let packets = Packets::new(name, file)?;
        Ok(Self { codec: codec_for(&packets)?, packets, track: 1, samples: Vec::new() })
    }

    pub fn rate(&self) -> u32 {
        self.packets.track.rate
    }

    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let Some(packet) = self.packets.next()? else { return Ok(None) };
        if self.track != self.packets.tracks {
            self.track = self.packets.tracks;
            self.codec = codec_for(&self.packets)?;
        }
        let decoded = self.codec.decode(&packet).map_err(|cause| self.packets.damaged(cause))?;
        decoded.copy_to_vec_interleaved(&mut self.samples);
        Ok(Some(Block { samples: &self.samples, channels: decoded.num_planes().max(1) }))
    }
}

fn codec_for(packets: &Packets<'_>) -> Result<Box<dyn AudioDecoder>> {
    let settings = &packets.track.codec;
    if settings.codec == CODEC_ID_OPUS {
        return Err(
            packets.wrong("it holds Opus, which gemmnet does not decode: convert it to FLAC")
        );
    }
    let codec = symphonia::default::get_codecs().make_audio_decoder(settings, &<_>::default());
    codec.map_err(|cause| packets.wrong(format_args!("its sound cannot be decoded ({cause})")))
}
