//! Moving a window over a sound of any length.

use std::collections::VecDeque;
use std::fmt;

use ndarray::s;

use super::settings::Request;
use super::silence;
use super::spans::{self, Cut, Extent};
use super::window::Window;
use super::{Segment, Transcriber, Transcript};
use crate::error::Result;
use crate::kernels::first_beyond;
use crate::models::Resampled;

/// A window with no sample beyond this is silent. It is 60 dB below the loudest.
const SILENCE: f32 = 1e-3;
/// A timestamp counts the encoder's steps, each of which has so many frames of the spectrogram.
const FRAMES_PER_TIMESTAMP: usize = 2;

/// The segments of a sound, from [`Transcriber::stream`]. It holds one window of the sound at a time,
/// and ends after an error.
#[must_use = "segments are computed only when they are asked for"]
pub struct Transcription<'a> {
    transcriber: &'a Transcriber,
    /// There is none once the sound has ended or failed.
    sound: Option<Resampled<'a>>,
    request: Request,
    /// The samples from the start of the next window on, as far as they have been read.
    samples: Vec<f32>,
    /// The number of samples before those.
    offset: u64,
    ready: VecDeque<Segment>,
    has_speech: bool,
}

impl<'a> Transcription<'a> {
    pub(super) fn new(transcriber: &'a Transcriber, sound: Resampled<'a>) -> Self {
        Self {
            transcriber,
            sound: Some(sound),
            request: transcriber.settings.request,
            samples: Vec::new(),
            offset: 0,
            ready: VecDeque::new(),
            has_speech: false,
        }
    }

    /// Sets the language that is spoken, as a code such as `de` or a name such as `German`. By default
    /// it is detected in the first window that has speech.
    pub fn language(mut self, language: &str) -> Result<Self> {
        self.request.language = self.transcriber.settings.find_language(language)?;
        Ok(self)
    }

    /// Gives the text in English, whatever language is spoken.
    pub fn translate(mut self) -> Self {
        self.request.translates = true;
        self
    }

    /// Returns the code of the language that is spoken, once there has been speech.
    pub fn spoken_language(&self) -> Option<&'a str> {
        let languages = &self.transcriber.settings.languages;
        let code = self.request.language.map_or("en", |place| &languages[place].code);
        self.has_speech.then_some(code)
    }

    /// Transcribes all that is left.
    pub fn finish(mut self) -> Result<Transcript> {
        let segments: Vec<_> = self.by_ref().collect::<Result<_>>()?;
        let mut text = String::new();
        for segment in &segments {
            if segment.follows_space && !text.is_empty() {
                text.push(' ');
            }
            text.push_str(&segment.text);
        }
        let language = self.spoken_language().map(str::to_owned);
        let duration = self.offset as f64 / f64::from(self.transcriber.processor.rate());
        Ok(Transcript { text, language, segments, duration })
    }

    /// Returns what the window at the start of the samples holds.
    fn hear_window(&mut self) -> Result<Cut> {
        let Transcriber { runner, processor, settings } = self.transcriber;
        let hop = processor.hop();
        let extent = Extent {
            len: self.samples.len().min(processor.max_samples()),
            is_last: self.samples.len() <= processor.max_samples(),
            samples_per_timestamp: FRAMES_PER_TIMESTAMP * hop,
        };
        let clip = &self.samples[..extent.len];
        if first_beyond(clip, SILENCE).is_none() {
            return Ok(Cut { spans: Vec::new(), consumed: extent.len });
        }
        let features = processor.features(&[clip])?;
        let unpadded = features.slice(s![0, .., ..extent.len.div_ceil(hop)]);
        let skipped = silence::frames_to_skip(unpadded, extent.is_last);
        if skipped > 0 {
            return Ok(Cut { spans: Vec::new(), consumed: extent.len.min(skipped * hop) });
        }
        let tokens = runner.with_workspace(|workspace| {
            Window::hear(&runner.network, settings, workspace, &features)?.decode(&mut self.request)
        })?;
        Ok(spans::cut(&tokens, settings, extent))
    }

    /// Makes the next window's segments ready, and tells whether any sound is left.
    fn transcribe_window(&mut self, sound: &mut Resampled<'_>) -> Result<bool> {
        let Transcriber { runner, processor, .. } = self.transcriber;
        // Silence reaches no layer, and a small file can hold days of it.
        runner.interruption.check()?;
        // One sample more shows that the sound goes on.
        sound.fill(&mut self.samples, processor.max_samples() + 1)?;
        let Cut { spans, consumed } = self.hear_window()?;
        let tokenizer = runner.tokenizer().expect("a model of speech has a tokenizer");
        let seconds = |sample| (self.offset + sample as u64) as f64 / f64::from(processor.rate());
        for span in spans {
            let text = tokenizer.decode(&span.tokens)?;
            if !text.trim().is_empty() {
                self.has_speech = true;
                self.ready.push_back(Segment {
                    start: seconds(span.samples.start),
                    end: seconds(span.samples.end),
                    text: text.trim().to_owned(),
                    follows_space: text.starts_with(char::is_whitespace),
                });
            }
        }
        self.samples.drain(..consumed);
        self.offset += consumed as u64;
        Ok(!self.samples.is_empty())
    }
}

impl Iterator for Transcription<'_> {
    type Item = Result<Segment>;

    fn next(&mut self) -> Option<Result<Segment>> {
        while self.ready.is_empty() {
            let mut sound = self.sound.take()?;
            match self.transcribe_window(&mut sound) {
                Ok(goes_on) => self.sound = goes_on.then_some(sound),
                Err(error) => return Some(Err(error)),
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

impl fmt::Debug for Transcription<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transcription").field("offset", &self.offset).finish_non_exhaustive()
    }
}
