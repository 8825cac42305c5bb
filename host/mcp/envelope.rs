//! What can be told of a message without parsing or keeping it: its size, and whom to answer.

use std::collections::HashMap;

use serde_json::value::RawValue;

/// A longer member is not the id or the method.
const LONGEST_MEMBER: usize = 4096;

#[derive(Default)]
pub struct Envelope {
    pub bytes: usize,
    /// At least as many as it has keys and values, each of which costs far more parsed than written.
    pub values: usize,
    id: Option<Box<RawValue>>,
    is_response: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The member of the outermost object that is being read, without what is nested in it.
    member: Vec<u8>,
}

impl Envelope {
    pub fn read(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        for &byte in bytes {
            let was_inside = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => (self.depth, self.values) = (self.depth + 1, self.values + 1),
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                b',' | b':' => self.values += 1,
                _ => {}
            }
            if was_inside == 1 && !self.in_string && (byte == b',' || self.depth == 0) {
                self.end_member();
            } else if was_inside.min(self.depth) == 1 && self.member.len() < LONGEST_MEMBER {
                self.member.push(byte);
            }
        }
    }

    /// The id as it was written, if the sender waits for an answer.
    pub fn request_id(self) -> Option<Box<RawValue>> {
        self.id.filter(|_| !self.is_response)
    }

    fn end_member(&mut self) {
        let object = [b"{", self.member.as_slice(), b"}"].concat();
        self.member.clear();
        if let Ok(mut member) = serde_json::from_slice::<HashMap<String, Box<RawValue>>>(&object) {
            self.id = member.remove("id").or(self.id.take());
            self.is_response |= member.contains_key("result") || member.contains_key("error");
        }
    }
}
