//! A transcript's segments as subtitles.

use gemmnet::tasks::Segment;

/// Writes SubRip's format.
pub fn srt(segments: &[Segment]) -> String {
    let cue = |(number, segment): (usize, &Segment)| {
        format!("{number}\n{}\n{}\n\n", times(segment, ','), one_line(segment))
    };
    (1..).zip(segments).map(cue).collect()
}

/// Writes WebVTT, whose texts are HTML.
pub fn vtt(segments: &[Segment]) -> String {
    let cue = |segment| {
        let text =
            one_line(segment).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        format!("{}\n{text}\n\n", times(segment, '.'))
    };
    format!("WEBVTT\n\n{}", String::from_iter(segments.iter().map(cue)))
}

/// An empty line would end a cue.
fn one_line(segment: &Segment) -> String {
    segment.text.replace(['\r', '\n'], " ")
}

fn times(segment: &Segment, decimal_mark: char) -> String {
    let time = |seconds: f64| {
        let milliseconds = (seconds * 1000.0).round() as u64;
        let whole = milliseconds / 1000;
        let clock = format!("{:02}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
        format!("{clock}{decimal_mark}{:03}", milliseconds % 1000)
    };
    format!("{} --> {}", time(segment.start), time(segment.end))
}
