//! A table's rows, one at a time, each with its line.

use std::borrow::Cow;
use std::io::{Chain, Read, Take};

use csv::ByteRecord;
use encoding_rs::WINDOWS_1252;
use tidegate_runtime::model::Tenant;

use super::header::Header;

/// A quotation mark that is left open would otherwise make the rest of the file one cell.
const LONGEST_ROW: u64 = 64 << 10;
const ROWS_SAMPLED: usize = 100;

pub struct Rows<Text> {
    reader: csv::Reader<Take<Chain<Text, &'static [u8]>>>,
}

pub struct Row {
    pub line: u64,
    cells: ByteRecord,
}

/// Spreadsheets separate by semicolons or tabs in some locales. The one in use is the one that sets
/// apart the most tenants and columns' names.
pub fn separator_in(head: &[u8]) -> u8 {
    let score = |separator: &u8| {
        let rows = Rows::new(head, *separator).map_while(Result::ok).take(ROWS_SAMPLED);
        rows.map(|row| row.tenants().count() + Header::names_in(&row)).sum::<usize>()
    };
    // The last wins a tie.
    [b'\t', b';', b','].into_iter().max_by_key(score).unwrap_or(b',')
}

impl<Text: Read> Rows<Text> {
    pub fn new(text: Text, separator: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator);
        // The last line is ended too, so that every row is counted alike.
        Self { reader: builder.from_reader(text.chain(&b"\n"[..]).take(LONGEST_ROW)) }
    }

    fn read(&mut self) -> Result<Option<Row>, String> {
        let (mut cells, earliest) = (ByteRecord::new(), self.reader.position().line());
        self.reader.get_mut().set_limit(LONGEST_ROW);
        let is_read = self.reader.read_byte_record(&mut cells).map_err(|it| it.to_string())?;
        if self.reader.get_ref().limit() == 0 {
            return Err(format!(
                "line {earliest}: the row is over {} KiB, or a quotation mark is left open",
                LONGEST_ROW >> 10
            ));
        }
        // Counted back from its end, since blank lines may have led up to it.
        let breaks = cells.as_slice().iter().filter(|it| **it == b'\n').count() as u64;
        let line = self.reader.position().line().saturating_sub(breaks + 1).max(earliest);
        Ok(is_read.then_some(Row { line, cells }))
    }
}

impl<Text: Read> Iterator for Rows<Text> {
    /// Nothing after an error can be trusted.
    type Item = Result<Row, String>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.read() {
                // The second is Excel's own note of the separator.
                Ok(Some(row)) if row.filled() == 0 || row.cell(0).starts_with("sep=") => {}
                read => return read.transpose(),
            }
        }
    }
}

impl Row {
    /// Empty if the row is not so long.
    pub fn cell(&self, column: usize) -> Cow<'_, str> {
        let bytes = self.cells.get(column).unwrap_or_default();
        match str::from_utf8(bytes) {
            Ok(text) => text.trim().into(),
            // What Excel's plain "CSV" is in most of the West.
            Err(_) => WINDOWS_1252.decode_without_bom_handling(bytes).0.trim().to_owned().into(),
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.cells.len()).map(|column| self.cell(column))
    }

    pub fn filled(&self) -> usize {
        self.cells().filter(|it| !it.is_empty()).count()
    }

    /// The cells that are written as tenants, each with its column.
    pub fn tenants(&self) -> impl Iterator<Item = (usize, Tenant)> {
        self.cells().enumerate().filter_map(|(column, cell)| Some((column, cell.parse().ok()?)))
    }
}
