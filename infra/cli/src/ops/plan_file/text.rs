//! A file's bytes with no byte-order mark, with UTF-16 as UTF-8, and with every line ended by `\n`.

use std::io::{Cursor, Error, Read, Result};

use encoding_rs::{Decoder, Encoding, UTF_8};

/// Over three times what 100,000 tenants take with a few columns beside them.
pub const MAX_FILE_BYTES: u64 = 64 << 20;
const CHUNK_BYTES: u64 = 16 << 10;

pub struct Text<File> {
    file: File,
    bytes_read: u64,
    /// Only for UTF-16. Other text is decoded a cell at a time, once it is known not to be UTF-8.
    decoder: Option<Decoder>,
    was_carriage_return: bool,
    ready: Cursor<Vec<u8>>,
}

pub fn too_large() -> Error {
    Error::other(format!("it is over {} MiB: split it", MAX_FILE_BYTES >> 20))
}

impl<File: Read> Text<File> {
    pub fn of(file: File) -> Result<Self> {
        let ready = Cursor::default();
        let mut text =
            Self { file, bytes_read: 0, decoder: None, was_carriage_return: false, ready };
        let first = text.next_chunk()?;
        let (encoding, mark) = Encoding::for_bom(&first).unwrap_or((UTF_8, 0));
        text.decoder = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        text.prepare(&first[mark..]);
        Ok(text)
    }

    fn next_chunk(&mut self) -> Result<Vec<u8>> {
        let mut chunk = Vec::new();
        self.bytes_read += (&mut self.file).take(CHUNK_BYTES).read_to_end(&mut chunk)? as u64;
        if self.bytes_read > MAX_FILE_BYTES { Err(too_large()) } else { Ok(chunk) }
    }

    fn prepare(&mut self, chunk: &[u8]) {
        let mut bytes = match &mut self.decoder {
            Some(decoder) => {
                let room = decoder.max_utf8_buffer_length(chunk.len()).expect("a chunk is small");
                let mut decoded = String::with_capacity(room);
                _ = decoder.decode_to_string(chunk, &mut decoded, false);
                decoded.into_bytes()
            }
            None => chunk.to_vec(),
        };
        bytes.retain_mut(|byte| {
            let is_second_half = self.was_carriage_return && *byte == b'\n';
            self.was_carriage_return = *byte == b'\r';
            if self.was_carriage_return {
                *byte = b'\n';
            }
            !is_second_half
        });
        self.ready = Cursor::new(bytes);
    }
}

impl<File: Read> Read for Text<File> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64 {
            match &self.next_chunk()?[..] {
                [] => break,
                chunk => self.prepare(chunk),
            }
        }
        self.ready.read(buffer)
    }
}
