//! Reads a file of tenants: a plain list, or a table as a spreadsheet saves it.

use std::collections::BTreeSet;

use encoding_rs::UTF_8;
use tidegate_runtime::model::Tenant;
use tidegate_runtime::platform;

use super::OperationError;

/// Over three times what 100,000 tenants take with a few columns beside them.
pub const MAX_LIST_BYTES: u64 = 64 << 20;
const MISTAKES_SHOWN: usize = 10;
/// How a zip file begins, such as an .xlsx.
const WORKBOOK: &[u8] = b"PK\x03\x04";

/// Gives each tenant once, or names the lines that are wrong.
///
/// A row's tenant is the one cell that is written as one, so other columns and their order do not
/// matter. The first row may be a header.
pub fn read_tenant_list(file: &[u8]) -> Result<Vec<Tenant>, OperationError> {
    if file.starts_with(WORKBOOK) {
        return Err(OperationError::Invalid("it is a workbook: save it as CSV".into()));
    }
    // A byte-order mark says if it is UTF-16. Another encoding can only garble the other columns.
    let (text, ..) = UTF_8.decode(file);
    // Spreadsheets separate by semicolons or tabs in some locales, and no tenant holds either.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace([';', '\t'], ",");
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let (mut tenants, mut seen, mut mistakes) = (Vec::new(), BTreeSet::new(), Vec::new());
    let rows = reader.records().flatten().filter(|row| row.iter().any(|cell| !cell.is_empty()));
    let (mut line, mut counted) = (1, 0);
    // Excel's own note of the separator is no row.
    let rows = Vec::from_iter(rows.filter(|row| &row[0] != "sep="));
    let column = rows.iter().find_map(|row| row.iter().position(|it| it.parse::<Tenant>().is_ok()));
    for (number, row) in rows.iter().enumerate() {
        // A row's own position is from before the blank lines that lead up to it.
        let from = row.position().map_or(counted, |it| it.byte() as usize);
        let start = text.len() - text[from..].trim_start_matches('\n').len();
        (line, counted) = (line + text[counted..start].matches('\n').count(), start);
        match tenant_in(row, column) {
            Ok(tenant) => tenants.extend(seen.insert(tenant.lowercased()).then_some(tenant)),
            Err(_) if number == 0 && is_header(row, column.unwrap_or(0)) => {}
            Err(why) => mistakes.push(format!("\n  line {line}: {why}")),
        }
    }
    match (mistakes.len(), tenants.is_empty()) {
        (0, false) => Ok(tenants),
        (0, true) => Err(OperationError::Invalid("it names no tenant".into())),
        (count, _) => {
            let more =
                count.checked_sub(MISTAKES_SHOWN + 1).map(|it| format!("\n  and {} more", it + 1));
            mistakes.truncate(MISTAKES_SHOWN);
            Err(OperationError::Invalid(format!(
                "nothing was changed:{}{}",
                mistakes.concat(),
                more.unwrap_or_default()
            )))
        }
    }
}

/// `column` is where other rows have theirs.
fn tenant_in(row: &csv::StringRecord, column: Option<usize>) -> Result<Tenant, String> {
    // A quotation mark that is never closed makes the lines after it part of one cell.
    let mut swallowed =
        row.iter().flat_map(|cell| cell.lines().skip(1)).flat_map(|it| it.split(','));
    if swallowed.any(|it| it.parse::<Tenant>().is_ok()) {
        return Err("a quotation mark is left open".into());
    }
    let mut tenants = row.iter().filter_map(|cell| cell.parse::<Tenant>().ok());
    match (tenants.next(), tenants.next()) {
        (Some(tenant), None) => platform::check_tenant_id(&tenant).map(|()| tenant),
        (Some(_), Some(_)) => Err("it has more than one tenant: give each a line".into()),
        (None, _) => {
            let likeliest =
                column.and_then(|it| row.get(it)).or(row.iter().find(|it| it.contains(':')));
            let shown = match likeliest.or((row.len() == 1).then(|| &row[0])) {
                Some(cell) => {
                    format!("{:?} is not a tenant", String::from_iter(cell.chars().take(100)))
                }
                None => "no cell is a tenant".into(),
            };
            Err(format!("{shown}: {}", Tenant::HOW_TO_WRITE))
        }
    }
}

/// If the tenants' column has a colon or a digit in it, it is likelier a tenant written wrongly.
fn is_header(row: &csv::StringRecord, column: usize) -> bool {
    row.get(column).is_some_and(|it| {
        !it.is_empty() && !it.contains(|it: char| it == ':' || it.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file: impl AsRef<[u8]>) -> Result<String, String> {
        let tenants = read_tenant_list(file.as_ref()).map_err(|it| it.to_string())?;
        Ok(Vec::from_iter(tenants.iter().map(Tenant::to_string)).join(" "))
    }

    #[test]
    fn every_form_in_which_a_spreadsheet_saves_gives_the_same_tenants() {
        let utf16 = "\u{feff}Name\tTenant\r\nCafé\tslack:T1\r\nB\tslack:T2\r\n".encode_utf16();
        for file in [
            &b"slack:T1\nslack:T2"[..],
            b" Slack:T1 \n\n slack:T2\nslack:t1\n",
            b"\xef\xbb\xbftenant,name\r\nslack:T1,\"Heron, Inc.\"\r\n\"slack:T2\",\"two\r\nlines\"\r\n,\r\n",
            b"sep=;\rName;Tenant\rCaf\xe9;slack:T1\r\"a;b\";slack:T2\r",
            &Vec::from_iter(utf16.flat_map(u16::to_le_bytes)),
        ] {
            assert_eq!(read(file).as_deref(), Ok("slack:T1 slack:T2"), "{file:?}");
        }
    }

    #[test]
    fn a_mistake_is_named_by_its_line() {
        for (file, said) in [
            ("tenant\r\nslack:T1\r\n\r\nT2\r\n", "line 4: \"T2\" is not a tenant"),
            ("T1\nslack:T2", "line 1:"),
            ("Acme,T123\nBeta,slack:T456", "line 1:"),
            ("Name,Team\nA,slack:T1\nB,T2", "line 3: \"T2\""),
            ("Name,Team\nA,T1", "line 2: no cell is a tenant: write slack:"),
            ("PK\x03\x04", "save it as CSV"),
            ("slak:T1\nslack:T2", "line 1: \"slak:T1\""),
            ("slack:T1,\"a\nb\"\nslack:U1", "line 3: slack:U1 does not look like"),
            ("slack:T1,slack:T2", "more than one"),
            ("slack:T1\n\"slack:T2\nslack:T3\nslack:T4", "line 2: a quotation mark"),
            ("slack:T1,\"open\nslack:T2,x\nslack:T3,y\n", "line 1:"),
            ("tenant\n", "names no tenant"),
            (&"slack:\n".repeat(12), "and 2 more"),
        ] {
            assert!(read(file).is_err_and(|it| it.contains(said)), "{file:?}: {:?}", read(file));
        }
    }
}
