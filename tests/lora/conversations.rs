//! Files of conversations.

use std::fs;

use gemmnet::Result;
use gemmnet::tasks::{Conversations, Message};

use crate::common::assert_refused;

const LINE: &str = r#"{"messages": [{"role": "user", "content": "Où?"}, {"role": "assistant", "content": "Là\n🎉"}]}"#;

pub fn read(bytes: impl AsRef<[u8]>) -> Result<Conversations> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chats.jsonl");
    fs::write(&path, bytes).unwrap();
    Conversations::read(path)
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let expected = [Message::user("Où?"), Message::assistant("Là\n🎉")];
    let with_more = LINE.replacen('{', r#"{"id": 7, "tools": [], "#, 1);
    let windows = format!("\u{feff}{LINE}\r\n\r\n{LINE}\r\n");
    for bytes in [
        format!("{LINE}\n{LINE}\n").into_bytes(),
        format!("\n  {LINE}\t\n \n{with_more}").into_bytes(),
        format!("\u{feff}{LINE}\n\u{feff}{LINE}\n").into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        assert!(read(bytes).unwrap().iter().eq([&expected; 2]));
    }
}

#[test]
fn a_malformed_line_is_named_with_its_cause() {
    let edited = |old, new| LINE.replace(old, new).into_bytes();
    for (line, cause) in [
        (LINE.as_bytes()[..30].to_vec(), "EOF while parsing"),
        (format!("{LINE},").into_bytes(), "trailing characters at byte"),
        (format!("[{LINE}]").into_bytes(), "not a JSON object"),
        (b"{\"messages\": \"O\xf9\"}".to_vec(), "expected UTF-8"),
        (edited("messages", "conversations"), "missing field `messages`"),
        (edited(r#""Où?""#, "null"), "expected a string"),
        (edited(r#""assistant""#, r#""assistant", "weight": 0"#), "unknown field `weight`"),
        (edited("assistant", "gpt"), "the role \"gpt\""),
        (edited("assistant", "user"), "nothing to learn"),
        (edited("]}", r#"], "tools": [{}]}"#), "`tools`"),
        (br#"{"messages": []}"#.to_vec(), "nothing to learn"),
        (vec![b'{'; 17 << 20], "longer than"),
    ] {
        let file = [format!("{LINE}\n\n").as_bytes(), &line, b"\nnot JSON either"].concat();
        assert_refused(read(file), &["chats.jsonl, line 3: ", cause]);
    }
    assert_refused(read("\n"), &["chats.jsonl", "it is empty"]);
    assert_refused(Conversations::read("absent.jsonl"), &["absent.jsonl"]);
    assert_refused(Conversations::new([[Message::user("Hi")]]), &["conversation 0", "`assistant`"]);
}

#[test]
#[cfg(unix)]
fn a_line_without_end_is_refused() {
    assert_refused(Conversations::read("/dev/zero"), &["line 1", "longer than"]);
}
