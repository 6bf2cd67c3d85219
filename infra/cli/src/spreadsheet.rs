//! CSV that is safe to open. A spreadsheet would run a cell that begins as a formula does.

use std::borrow::Cow;
use std::io::{Write, stdout};

use anyhow::Result;

const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

pub fn print_csv(rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.iter().map(|cell| as_text(cell).into_owned()))?;
    }
    // Written here, so that a closed pipe is known for what it is.
    Ok(stdout().write_all(&writer.into_inner()?)?)
}

/// Text that already looks marked gets a second mark, so that `unmarked` can give it back whole.
fn as_text(cell: &str) -> Cow<'_, str> {
    if needs_a_mark(cell) { format!("'{cell}").into() } else { cell.into() }
}

/// What a cell was before `print_csv` wrote it.
pub fn unmarked(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_a_mark(rest)).unwrap_or(cell)
}

fn needs_a_mark(cell: &str) -> bool {
    cell.trim_start_matches('\'').starts_with(FORMULA_STARTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_begins_as_a_formula_and_each_comes_back_whole() {
        for cell in ["=SUM(A1)", "+1", "-1", "@a", "\t=1", "\r=1", "'=1", "''-1", "'tis", "a=b", ""]
        {
            assert!(!as_text(cell).starts_with(['=', '+', '-', '@', '\t', '\r']), "{cell:?}");
            assert_eq!(unmarked(&as_text(cell)), cell);
        }
    }
}
