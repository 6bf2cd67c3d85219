//! Plans and their tenants as a file: a list, a table as a spreadsheet saves it, or JSON. It is read
//! as a stream, so a large file of mistakes takes no more memory than a small one.

mod header;
mod json;
mod rows;
mod table;
mod terms;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

pub use terms::{TERMS, Term};
use text::Text;
pub use text::{MAX_FILE_BYTES, too_large};
use tidegate_runtime::model::{Customer, Plan, PlanName, Tenant};

use super::OperationError;

/// Enough to tell what kind of file it is.
const HEAD_BYTES: usize = 64 << 10;
/// How a zip file begins, such as an .xlsx.
const WORKBOOK: &[u8] = b"PK\x03\x04";
/// Marks a plan that tenants are on, though it no longer exists.
const REMOVED: &str = "removed";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct PlanFile {
    /// None for one that is marked as removed.
    pub plans: BTreeMap<PlanName, Option<Plan>>,
    /// Under lowercased names.
    pub tenants: BTreeMap<Tenant, Member>,
    /// Whether it has a place for plans. One that has none does not say that there should be none.
    pub covers_plans: bool,
    pub covers_tenants: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub tenant: Tenant,
    pub plan: PlanName,
    /// None if the file does not speak of its customer.
    pub customer: Option<Option<Customer>>,
}

/// Which command a file is read for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Apply,
    /// Only its tenants count, and it may not put them on another plan than this.
    Assign(&'a PlanName),
}

impl PlanFile {
    /// Gives each plan and tenant once, or names the first lines that are wrong.
    pub fn read(file: impl Read, purpose: Purpose<'_>) -> Result<Self, OperationError> {
        Self::read_either_form(file, purpose).map_err(OperationError::Invalid)
    }

    fn read_either_form(file: impl Read, purpose: Purpose<'_>) -> Result<Self, String> {
        let (mut text, mut head) = (Text::of(file).map_err(|it| it.to_string())?, Vec::new());
        (&mut text).take(HEAD_BYTES as u64).read_to_end(&mut head).map_err(|it| it.to_string())?;
        let whole: &mut dyn BufRead = &mut BufReader::new(head.chain(text));
        let read = match head.trim_ascii_start() {
            start if start.starts_with(WORKBOOK) => Err("it is a workbook: save it as CSV".into()),
            [b'{', ..] => json::read(whole, purpose),
            _ => table::read(rows::Rows::new(whole, rows::separator_in(&head)), purpose),
        }?;
        // An empty export from a billing system must not take every tenant off its plan.
        if read.tenants.is_empty() && (!read.covers_plans || matches!(purpose, Purpose::Assign(_)))
        {
            return Err("it names no tenant".into());
        }
        Ok(read)
    }

    fn add_plan(&mut self, name: PlanName, plan: Option<Plan>) -> Result<(), String> {
        if *self.plans.entry(name.clone()).or_insert(plan) != plan {
            return Err(format!("the plan {name} has other terms earlier in the file"));
        }
        Ok(())
    }

    fn add_member(&mut self, member: Member, purpose: Purpose<'_>) -> Result<(), String> {
        let Member { tenant, plan, customer } = &member;
        if let Purpose::Assign(wanted) = purpose
            && plan != wanted
        {
            return Err(format!(
                "{tenant} is given the plan {plan}, and not {wanted}: to go by the file, use `tidegate plan apply`"
            ));
        }
        let key = |it: &Option<Option<Customer>>| {
            it.as_ref().map(|name| Customer::key(name.as_ref(), tenant))
        };
        let first = self.tenants.entry(tenant.lowercased()).or_insert_with(|| member.clone());
        if first.plan != *plan {
            Err(format!("{tenant} is given two plans, {} and {plan}", first.plan))
        } else if key(&first.customer) != key(customer) {
            Err(format!("{tenant} is given two customers"))
        } else {
            Ok(())
        }
    }
}

/// A parser's error repeats its text, and a cell can be of any length.
fn parse_short<T>(text: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, String> {
    match text.char_indices().nth(60) {
        Some((end, _)) => Err(format!("{:?}… is too long", &text[..end])),
        None => parse(text),
    }
}

fn customer_in(text: &str) -> Result<Option<Customer>, String> {
    (!text.trim().is_empty()).then(|| text.parse()).transpose()
}
