//! The text of a reply, which is held back for as long as it may turn into a stop string.

use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct ReplyText {
    stop_strings: Vec<String>,
    text: String,
    /// No stop string starts before this byte.
    settled: usize,
    /// The caller has taken the text before this byte.
    taken: usize,
}

impl ReplyText {
    pub fn new(stop_strings: Vec<String>) -> Result<Self> {
        if stop_strings.iter().any(String::is_empty) {
            return Err(Error::setting("a stop string", "some text", "an empty one"));
        }
        Ok(Self { stop_strings, text: String::new(), settled: 0, taken: 0 })
    }

    /// Appends a piece, and tells whether a stop string has ended the text.
    pub fn push(&mut self, piece: &str) -> bool {
        self.text.push_str(piece);
        let open = &self.text[self.settled..];
        if let Some(start) = self.stop_strings.iter().filter_map(|stop| open.find(stop)).min() {
            self.text.truncate(self.settled + start);
            return true;
        }
        let may_stop =
            |&start: &usize| self.stop_strings.iter().any(|s| s.starts_with(&open[start..]));
        let mut starts = open.char_indices().map(|(start, _)| start);
        self.settled += starts.find(may_stop).unwrap_or(open.len());
        false
    }

    /// Releases what was held back, since nothing more will come.
    pub fn close(&mut self) {
        self.settled = self.text.len();
    }

    pub fn settled(&self) -> &str {
        &self.text[..self.settled]
    }

    /// Returns what has settled since the last call.
    pub fn take_new(&mut self) -> &str {
        let start = std::mem::replace(&mut self.taken, self.settled);
        &self.text[start..self.settled]
    }
}

#[cfg(test)]
mod tests {
    use super::ReplyText;

    /// Returns what is shown after each piece, and at the end.
    fn shown(stop_strings: &[&str], pieces: &[&str]) -> Vec<String> {
        let mut text =
            ReplyText::new(stop_strings.iter().map(|&s| s.to_owned()).collect()).unwrap();
        let mut shown = Vec::new();
        for piece in pieces {
            if text.push(piece) {
                break;
            }
            shown.push(text.take_new().to_owned());
        }
        text.close();
        shown.push(text.take_new().to_owned());
        shown
    }

    #[test]
    fn no_part_of_a_stop_string_is_shown() {
        assert_eq!(shown(&["ééb"], &["xé", "é", "é", "bc", "d"]), ["x", "", "é", ""]);
        assert_eq!(shown(&["cd", "bcd"], &["abcde"]), ["a"]);
    }

    #[test]
    fn what_does_not_become_a_stop_string_is_shown_after_all() {
        assert_eq!(shown(&["abc"], &["xa", "b", "x", "ab"]), ["x", "", "abx", "", "ab"]);
    }
}
