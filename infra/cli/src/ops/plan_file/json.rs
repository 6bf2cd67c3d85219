//! The file as JSON: a list of `plans`, and a list of `tenants`.

use std::fmt;
use std::io::Read;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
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

#[derive(Serialize)]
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

impl<'de> Deserialize<'de> for PlanEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PlanFields)
    }
}

/// Reads a field at a time, so that nothing is built from one that is wrong.
struct PlanFields;

impl<'de> Visitor<'de> for PlanFields {
    type Value = PlanEntry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a plan")
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut fields: Map) -> Result<PlanEntry, Map::Error> {
        let (mut name, mut removed, mut plan) = (None, false, Plan::default());
        while let Some(field) = fields.next_key::<String>()? {
            match (&*field, Term::named(&field)) {
                ("name", _) => name = Some(fields.next_value::<String>()?),
                (REMOVED, _) => removed = fields.next_value()?,
                (_, None) => return Err(Error::custom(format!("{field:?} is not a plan's term"))),
                (_, Some(term)) => {
                    let Some(value) = fields.next_value::<Option<Box<RawValue>>>()? else {
                        continue;
                    };
                    // It may be a string or a number.
                    let text = serde_json::from_str::<String>(value.get()).ok();
                    term.set(&mut plan, text.as_deref().unwrap_or(value.get()))
                        .map_err(Error::custom)?;
                }
            }
        }
        let name = name.ok_or(Error::missing_field("name"))?;
        let name = parse_short(&name, str::parse).map_err(Error::custom)?;
        Ok(PlanEntry { name, terms: (!removed).then_some(plan), removed })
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
