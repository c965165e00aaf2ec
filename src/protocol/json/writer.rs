//! Collects JSON's text, on one line.

use bytes::Bytes;

/// A search for line ends costs more to start than copying a value of this length does.
const SHORT_BYTES: usize = 32;

/// Builds JSON text. A large value can be shared with its buffer, and need not be copied.
pub struct Writer {
    finished: Vec<Bytes>,
    text: Vec<u8>,
    copies_up_to: usize,
}

impl Writer {
    /// A writer that copies the values of up to `copies_up_to` bytes, and shares larger ones.
    pub fn new(capacity: usize, copies_up_to: usize) -> Self {
        Self {
            finished: Vec::new(),
            text: Vec::with_capacity(capacity),
            copies_up_to,
        }
    }

    /// Adds bytes as they are.
    pub fn push(&mut self, bytes: &[u8]) {
        self.text.extend_from_slice(bytes);
    }

    /// Adds a value. In valid JSON a line end can only be space between tokens.
    pub fn push_value(&mut self, value: &Bytes) {
        if value.len() <= SHORT_BYTES {
            let on_one_line = |&byte: &u8| {
                if matches!(byte, b'\n' | b'\r') {
                    b' '
                } else {
                    byte
                }
            };
            return self.text.extend(value.iter().map(on_one_line));
        }
        let mut line_ends = memchr::memchr2_iter(b'\n', b'\r', value).peekable();
        if value.len() > self.copies_up_to && line_ends.peek().is_none() {
            self.finished.push(std::mem::take(&mut self.text).into());
            self.finished.push(value.clone());
            return;
        }
        let start = self.text.len();
        self.push(value);
        for at in line_ends {
            self.text[start + at] = b' ';
        }
    }

    /// How many bytes have been copied since the last shared value.
    pub fn len(&self) -> usize {
        self.text.len()
    }

    /// The text of a writer that shares nothing.
    pub fn into_vec(self) -> Vec<u8> {
        self.text
    }

    pub fn into_pieces(mut self) -> Vec<Bytes> {
        self.finished.push(self.text.into());
        self.finished.retain(|piece| !piece.is_empty());
        self.finished
    }
}
