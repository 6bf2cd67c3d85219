//! The file as JSON: a list of `plans`, and a list of `tenants`.

use std::collections::BTreeMap;
use std::io::Read;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use tidegate_runtime::model::{Customer, Plan, PlanName, Tenant};

use super::{Member, PlanFile, Purpose, REMOVED, Term, customer_in, parse_short};
use crate::ops::plans::check_tenant;

/// An error can repeat what it could not read.
const LONGEST_ERROR: usize = 300;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    plans: Option<Vec<PlanEntry>>,
    tenants: Option<Vec<TenantEntry>>,
}

#[derive(Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
struct PlanEntry {
    name: PlanName,
    #[serde(flatten)]
    terms: Option<Plan>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    removed: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(try_from = "TenantFields")]
struct TenantEntry {
    tenant: Tenant,
    plan: PlanName,
    customer: Option<Option<Customer>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TenantFields {
    tenant: Tenant,
    plan: String,
    /// None if it is left out, which is not the same as null.
    #[serde(default, deserialize_with = "given")]
    customer: Option<Option<String>>,
}

pub fn read(text: impl Read, purpose: Purpose<'_>) -> Result<PlanFile, String> {
    let Document { plans, tenants } = serde_json::from_reader(text).map_err(|error| {
        let why = error.to_string();
        let why = match why.char_indices().nth(LONGEST_ERROR) {
            Some((end, _)) => format!("{}… at line {}", &why[..end], error.line()),
            None => why,
        };
        format!("nothing was changed: {}", why.replace(char::is_control, " "))
    })?;
    let (covers_plans, covers_tenants) = (plans.is_some(), tenants.is_some());
    let mut file = PlanFile { covers_plans, covers_tenants, ..PlanFile::default() };
    for PlanEntry { name, terms, .. } in plans.into_iter().flatten() {
        file.add_plan(name, terms)?;
    }
    for TenantEntry { tenant, plan, customer } in tenants.into_iter().flatten() {
        file.add_member(Member { tenant, plan, customer }, purpose)?;
    }
    Ok(file)
}

fn given<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

impl TryFrom<BTreeMap<String, Value>> for PlanEntry {
    type Error = String;

    fn try_from(mut fields: BTreeMap<String, Value>) -> Result<Self, String> {
        let Some(Value::String(name)) = fields.remove("name") else {
            return Err("a plan has no name".into());
        };
        let (removed, mut plan) = (fields.remove(REMOVED) == Some(true.into()), Plan::default());
        for (field, value) in fields {
            let term = Term::named(&field).ok_or(format!("{field:?} is not a plan's term"))?;
            match value {
                Value::Null => {}
                Value::String(text) => term.set(&mut plan, &text)?,
                other => term.set(&mut plan, &other.to_string())?,
            }
        }
        Ok(Self {
            name: parse_short(&name, str::parse)?,
            terms: (!removed).then_some(plan),
            removed,
        })
    }
}

impl TryFrom<TenantFields> for TenantEntry {
    type Error = String;

    fn try_from(TenantFields { tenant, plan, customer }: TenantFields) -> Result<Self, String> {
        check_tenant(&tenant)?;
        let customer = customer.map(|name| customer_in(&name.unwrap_or_default())).transpose()?;
        Ok(Self { tenant, plan: parse_short(&plan, str::parse)?, customer })
    }
}

impl Serialize for PlanFile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let plans = self.plans.iter().map(|(name, terms)| PlanEntry {
            name: name.clone(),
            terms: *terms,
            removed: terms.is_none(),
        });
        let tenants = self.tenants.values().cloned();
        let tenants =
            tenants.map(|Member { tenant, plan, customer }| TenantEntry { tenant, plan, customer });
        Document { plans: Some(plans.collect()), tenants: Some(tenants.collect()) }
            .serialize(serializer)
    }
}
