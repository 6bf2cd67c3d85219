//! Finds a table's header among its first rows, and the columns that it names.

use super::rows::Row;
use super::terms::{TERMS, Term};

/// The names that each column may have, the likeliest first.
const TENANT: &[&str] = &["tenant", "tenant_id"];
const PLAN: &[&str] = &["plan", "plan_name"];
const CUSTOMER: &[&str] = &["customer", "customer_name"];

#[derive(Default)]
pub struct Header {
    /// The rows up to this line are the header and its titles.
    pub line: u64,
    pub tenant: Option<usize>,
    pub plan: Option<usize>,
    pub customer: Option<usize>,
    /// None in a billing system's file, whose `rate` or `spend` is something else.
    pub terms: Vec<(usize, &'static Term)>,
}

impl Header {
    /// `lead` ends with the first row that has a tenant, unless that is far down.
    pub fn among(lead: &[Row]) -> Result<Self, String> {
        let first = lead.last().and_then(|row| Some((row.tenants().next()?.0, row.filled())));
        let above = &lead[..lead.len() - usize::from(first.is_some())];
        let named = above.iter().max_by_key(|row| Self::names_in(row));
        if let Some(row) = named.filter(|row| Self::names_in(row) > 0) {
            return Self::read(row);
        }
        // With no name to go by, a word with a colon or a digit is likelier a tenant written wrongly.
        let (column, width) = first.unwrap_or((0, 1));
        let has_an_id = |cell: &str| cell.contains(|it: char| it == ':' || it.is_ascii_digit());
        let is_a_mistake = |cell: &str| has_an_id(cell) && !cell.contains(' ');
        let mut rows = above.iter().take_while(|row| !is_a_mistake(&row.cell(column)));
        let is_a_name = |cell: &str| !cell.is_empty() && !has_an_id(cell);
        let header =
            rows.clone().find(|row| is_a_name(&row.cell(column)) && row.filled() >= width.min(2));
        let header = header.or(rows.next().filter(|row| is_a_name(&row.cell(column))));
        Ok(Self { line: header.map_or(0, |row| row.line), ..Self::default() })
    }

    /// How many of a row's cells are the names of columns.
    pub fn names_in(row: &Row) -> usize {
        names(row).iter().filter(|name| is_known(name)).count()
    }

    fn read(row: &Row) -> Result<Self, String> {
        let names = names(row);
        let column = |spellings: &[&str]| {
            let Some(name) = spellings.iter().find(|it| names.iter().any(|name| name == *it))
            else {
                return Ok(None);
            };
            let mut columns = (0..names.len()).filter(|at| names[*at] == *name);
            match (columns.next(), columns.next()) {
                (column, None) => Ok(column),
                _ => Err(format!("line {}: two columns are named {name}", row.line)),
            }
        };
        let has_every_term = TERMS.iter().all(|term| names.iter().any(|it| it == term.name));
        let mut terms = Vec::new();
        if has_every_term || names.iter().all(|name| name.is_empty() || is_known(name)) {
            for term in &TERMS {
                terms.extend(column(&[term.name])?.map(|at| (at, term)));
            }
        }
        let (tenant, plan, customer) = (column(TENANT)?, column(PLAN)?, column(CUSTOMER)?);
        Ok(Self { line: row.line, tenant, plan, customer, terms })
    }
}

fn names(row: &Row) -> Vec<String> {
    row.cells().map(|cell| cell.to_ascii_lowercase().replace([' ', '-'], "_")).collect()
}

fn is_known(name: &str) -> bool {
    [TENANT, PLAN, CUSTOMER].iter().any(|it| it.contains(&name)) || Term::named(name).is_some()
}
