//! The JSON pointers that say where a body has its tenant, its conversation and its person.

use crate::model::{Payload, SettingWarning, Tenant, id_in, name};
use crate::ports::Reader;
use crate::telemetry;

pub struct Pointers {
    pub tenant: Pointer,
    pub conversation: Pointer,
    pub person: Pointer,
}

pub struct Pointer {
    variable: &'static str,
    /// None if it is not set.
    pub path: Option<String>,
}

impl Pointers {
    pub fn read(reader: &mut Reader<'_>) -> Self {
        let check = |text: &str| match text.starts_with('/') {
            true => Ok(text.to_owned()),
            false => Err(format!("{text:?} is no JSON pointer: write it as /data/account/id")),
        };
        let mut read = |variable| Pointer { variable, path: reader.optional(variable, check) };
        Self {
            tenant: read("WEBHOOK_TENANT"),
            conversation: read("WEBHOOK_CONVERSATION"),
            person: read("WEBHOOK_PERSON"),
        }
    }
}

impl Pointer {
    /// Only text or a number names anything. It is usual for some types of event to have nothing
    /// there, but anything else shows that the pointer is wrong.
    pub fn find(&self, payload: &Payload) -> Option<String> {
        let found = payload.json.pointer(self.path.as_ref()?)?;
        if !found.is_null() && !found.is_string() && id_in(found).is_none() {
            self.warn("it finds what is neither text nor a whole number".into());
        }
        id_in(found)
    }

    /// For the tenant, which every event should have.
    pub fn find_or_warn(&self, payload: &Payload, delivery: &str) -> Option<String> {
        let found = payload.json.pointer(self.path.as_ref()?).and_then(id_in);
        if found.is_none() {
            let (delivery, shared) = (name::part(delivery), Tenant::SHARED);
            self.warn(format!("it finds no text or whole number in {delivery}, whose tenant is therefore webhook:{shared}"));
        }
        found
    }

    fn warn(&self, why: String) {
        telemetry::setting_warning(&SettingWarning { setting: self.variable.into(), why });
    }
}
