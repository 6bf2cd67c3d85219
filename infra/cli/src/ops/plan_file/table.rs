//! The file as a table, in which a row is a tenant's, or with no tenant, a plan's.

use std::io::Read;
use std::iter::repeat_n;

use tidegate_runtime::model::{Plan, PlanName, Tenant};

use super::header::Header;
use super::rows::{Row, Rows};
use super::{Member, PlanFile, Purpose, REMOVED, TERMS, customer_in, parse_short};
use crate::ops::plans::check_tenant;
use crate::spreadsheet::unmarked;

const ROWS_SEARCHED_FOR_A_HEADER: usize = 20;
const MISTAKES_SHOWN: usize = 10;
/// After so many, the rest of the file is not worth the wait.
const MISTAKES_COUNTED: usize = 1000;
const OPEN_QUOTATION: &str = "a quotation mark is left open";

struct Reader<'a> {
    header: Header,
    purpose: Purpose<'a>,
    /// Where the first row with a tenant has it.
    usual_column: Option<usize>,
    file: PlanFile,
}

pub fn read(mut rows: Rows<impl Read>, purpose: Purpose<'_>) -> Result<PlanFile, String> {
    let (mut lead, mut usual_column) = (Vec::new(), None);
    while usual_column.is_none()
        && lead.len() < ROWS_SEARCHED_FOR_A_HEADER
        && let Some(row) = rows.next().transpose()?
    {
        usual_column = row.tenants().next().map(|(column, _)| column);
        lead.push(row);
    }
    let header = Header::among(&lead)?;
    if matches!(purpose, Purpose::Apply) && header.plan.is_none() {
        return Err("it has no header with a column named plan. To put all of its tenants on one \
                    plan, use `tidegate plan assign PLAN --file`"
            .into());
    }
    lead.retain(|row| row.line > header.line);

    let (covers_plans, covers_tenants) = (!header.terms.is_empty(), header.tenant.is_some());
    let file = PlanFile { covers_plans, covers_tenants, ..PlanFile::default() };
    let (mut reader, mut mistakes) = (Reader { header, purpose, usual_column, file }, Vec::new());
    for row in lead.into_iter().map(Ok).chain(rows) {
        let is_last = row.is_err();
        let taken = row
            .and_then(|row| reader.take(&row).map_err(|why| format!("line {}: {why}", row.line)));
        mistakes.extend(taken.err());
        if is_last || mistakes.len() == MISTAKES_COUNTED {
            break;
        }
    }
    if mistakes.is_empty() { Ok(reader.file) } else { Err(in_brief(mistakes)) }
}

fn in_brief(mut mistakes: Vec<String>) -> String {
    let at_least = if mistakes.len() == MISTAKES_COUNTED { "at least " } else { "" };
    let more = mistakes.split_off(mistakes.len().min(MISTAKES_SHOWN)).len();
    mistakes.extend((more > 0).then(|| format!("and {at_least}{more} more")));
    format!("nothing was changed:\n  {}", mistakes.join("\n  "))
}

impl Reader<'_> {
    fn take(&mut self, row: &Row) -> Result<(), String> {
        // A quotation mark that is never closed makes the lines after it part of one cell.
        let has_swallowed = |cell: &str| {
            let mut parts = cell.lines().skip(1).flat_map(|line| line.split([',', ';', '\t']));
            parts.any(|it| it.parse::<Tenant>().is_ok())
        };
        if row.cells().any(|cell| has_swallowed(&cell)) {
            return Err(OPEN_QUOTATION.into());
        }
        let is_empty = |column: Option<usize>| column.is_none_or(|it| row.cell(it).is_empty());
        let may_be_a_plans = matches!(self.purpose, Purpose::Apply)
            && is_empty(self.header.tenant)
            && (self.header.tenant.is_some() || self.usual_column.is_none());
        match self.tenant_in(row)? {
            Some(tenant) => self.take_member(row, tenant),
            None if !may_be_a_plans => Err(self.why_no_tenant(row)),
            None if self.file.covers_plans && is_empty(self.header.customer) => self.take_plan(row),
            None if self.file.covers_plans => Err("it has a customer, and no tenant".into()),
            None => Err("it has no tenant. If it is a plan's row, the header may have only \
                         columns that `tidegate plan export` writes, with a term among them"
                .into()),
        }
    }

    /// Unless its column is named, it is the one cell that is written as a tenant.
    fn tenant_in(&self, row: &Row) -> Result<Option<Tenant>, String> {
        if let Some(tenant) = self.header.tenant.and_then(|column| row.cell(column).parse().ok()) {
            return Ok(Some(tenant));
        }
        // A customer may be named as a tenant is, though a plain list may have its tenants there.
        let customers = self.header.customer.filter(|_| self.header.tenant.is_some());
        let mut tenants = row.tenants().filter(|(column, _)| Some(*column) != customers);
        match (tenants.next(), tenants.next()) {
            (Some(_), Some(_)) => Err("it has more than one tenant: give each a line".into()),
            (only, _) => Ok(only.map(|(_, tenant)| tenant)),
        }
    }

    fn why_no_tenant(&self, row: &Row) -> String {
        let column = self.usual_column.or(self.header.tenant);
        let likeliest = (column.map(|it| row.cell(it)).filter(|it| !it.is_empty()))
            .or_else(|| row.cells().find(|it| it.contains(':')))
            .or_else(|| row.cells().find(|it| !it.is_empty()).filter(|_| row.filled() == 1));
        let shown = match likeliest {
            Some(cell) => {
                format!("{:?} is not a tenant", String::from_iter(cell.chars().take(100)))
            }
            None => "no cell is a tenant".into(),
        };
        let is_a_plans = self.file.covers_plans && matches!(self.purpose, Purpose::Assign(_));
        let hint =
            if is_a_plans { ", or for a file with plans, use `tidegate plan apply`" } else { "" };
        format!("{shown}: {}{hint}", tidegate_runtime::model::how_to_write_a_tenant())
    }

    fn take_member(&mut self, row: &Row, tenant: Tenant) -> Result<(), String> {
        check_tenant(&tenant)?;
        self.file.covers_tenants = true;
        let (plan, customer) = match self.purpose {
            Purpose::Assign(wanted) => {
                let pointer = |why| format!("{why}. To go by the file, use `tidegate plan apply`");
                (self.plan_in(row).map_err(pointer)?.unwrap_or_else(|| wanted.clone()), None)
            }
            Purpose::Apply => {
                let mut terms = self.header.terms.iter();
                if let Some((_, term)) = terms.find(|(at, _)| !row.cell(*at).is_empty()) {
                    let name = term.name;
                    return Err(format!("a {name} belongs on a plan's row, which has no tenant"));
                }
                let customer = self.header.customer.map(|column| row.cell(column));
                if customer.as_ref().is_some_and(|it| it.contains('\n')) {
                    return Err(format!("its customer has a line break, or {OPEN_QUOTATION}"));
                }
                let plan = self.plan_in(row)?;
                let plan =
                    plan.ok_or_else(|| format!("{tenant} has no plan: for none, write default"))?;
                (plan, customer.map(|it| customer_in(unmarked(&it))).transpose()?)
            }
        };
        self.file.add_member(Member { tenant, plan, customer }, self.purpose)
    }

    fn take_plan(&mut self, row: &Row) -> Result<(), String> {
        let name = self.plan_in(row)?.ok_or("it has neither a tenant nor a plan")?;
        let cells = self.header.terms.iter().map(|(column, term)| (term, row.cell(*column)));
        let cells = Vec::from_iter(cells.filter(|(_, cell)| !cell.is_empty()));
        if matches!(&cells[..], [(_, cell)] if cell.eq_ignore_ascii_case(REMOVED)) {
            return self.file.add_plan(name, None);
        }
        let mut plan = Plan::default();
        cells.iter().try_for_each(|(term, cell)| term.set(&mut plan, cell))?;
        self.file.add_plan(name, Some(plan))
    }

    fn plan_in(&self, row: &Row) -> Result<Option<PlanName>, String> {
        let cell = self.header.plan.map(|column| row.cell(column)).filter(|it| !it.is_empty());
        cell.map(|it| parse_short(unmarked(&it), str::parse)).transpose()
    }
}

impl PlanFile {
    /// The header, then the plans and then the tenants, each in order of name.
    pub fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        let header =
            ["tenant", "plan", "customer"].into_iter().chain(TERMS.iter().map(|it| it.name));
        let row = |cells: Vec<String>| {
            let padded = cells.into_iter().chain(repeat_n(String::new(), TERMS.len()));
            padded.take(3 + TERMS.len()).collect()
        };
        let plans = self.plans.iter().map(|(name, plan)| {
            let terms = match plan {
                Some(plan) => TERMS.iter().map(|it| it.of(plan).unwrap_or_default()).collect(),
                None => vec![REMOVED.to_owned()],
            };
            [vec![String::new(), name.to_string(), String::new()], terms].concat()
        });
        let tenants = self.tenants.values().map(|Member { tenant, plan, customer }| {
            let customer = customer.iter().flatten().map(ToString::to_string).collect();
            vec![tenant.to_string(), plan.to_string(), customer]
        });
        [header.map(String::from).collect()].into_iter().chain(plans).chain(tenants).map(row)
    }
}
