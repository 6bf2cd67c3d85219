use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::Value;

use super::{Applicant, CLOCK_SKEW, Envelope, PackedBody, Role, Rule, Ticket, Timestamp};
use crate::config::{Purpose, Settings};
use crate::platform::testing::{NOW, fixture, seeded};
use crate::ports::Variables;

const GOLDEN: &str = include_str!("../../../../tests/golden/v1/dead-letter.json");

#[test]
fn a_time_ahead_of_its_arrival_by_more_than_the_clocks_may_differ_becomes_the_arrival() {
    let stop = |time: Timestamp| Role::Stop(time.into());
    let (allowed, too_late) = (NOW + CLOCK_SKEW, NOW + CLOCK_SKEW * 2);
    assert_eq!(stop(allowed).arrived_at(NOW), stop(allowed));
    assert_eq!(stop(too_late).arrived_at(NOW), stop(NOW));
}

#[test]
fn a_tenants_own_limit_beats_the_shared_one_in_any_case_and_zero_is_none() {
    let ceilings = |per_tenant| {
        let variables =
            [("MAX_DETACHED_PER_TENANT", per_tenant), ("TENANT_LIMITS", "slack:TBig=9")];
        let limits =
            Settings::parse(&Variables::from_iter(variables), Purpose::Worker).unwrap().limits;
        ["slack:TBIG", "slack:T1"]
            .map(|it| limits.terms(&it.parse().unwrap(), &Rule::default()).ceiling)
    };
    assert_eq!([ceilings("2"), ceilings("0")], [[Some(9), Some(2)], [Some(9), None]]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_body_survives_the_envelope_in_characters_that_sqs_takes(body in prop_oneof![any::<Vec<u8>>(), "[\\PC\u{fffe}\u{ffff}\t\n]{0,99}".prop_map(Vec::from)]) {
        let applicant = Applicant::new(fixture("slack-app-mention.json").summary(), PackedBody::pack(&body, 1 << 20).unwrap());
        let text = Envelope::new(Ticket::new(NOW, 1), NOW, applicant).encode();
        let is_refused = |it: char| it < ' ' || matches!(it, '\u{fffe}' | '\u{ffff}');
        prop_assert!(!text.contains(is_refused));
        prop_assert_eq!(Envelope::decode(&text).unwrap().body.unpack().unwrap(), body);
    }

    #[test]
    fn a_damaged_envelope_is_refused_or_read_as_what_it_says(at: Index, damage in "(?s).{0,5}") {
        let mut text = GOLDEN.trim().to_owned();
        let start = at.index(text.len());
        text.replace_range(start..=start, &damage);
        // Damage to the packed body is found on unpacking, so the rest can still be listed.
        let parsed = |text: &str| {
            let mut json: Value = serde_json::from_str(text).ok()?;
            json.pointer_mut("/body/gzip_base64").filter(|it| it.is_string())?.take();
            Some(json)
        };
        let is_whole = parsed(&text).is_some_and(|it| Some(it) == parsed(GOLDEN));
        prop_assert!(Envelope::decode(&text).is_ok() || !is_whole);
        if let Ok(envelope) = Envelope::decode(&text) {
            _ = envelope.body.unpack();
            prop_assert_eq!(Envelope::decode(&envelope.encode()).unwrap().encode(), envelope.encode());
        }
    }

    #[test]
    fn a_ticket_keeps_its_deadline_as_bytes_and_as_text(deadline in 0..1u64 << 48, bits: u128, junk in "\\PC{0,40}") {
        let ticket = Ticket::new(Timestamp(deadline), bits);
        prop_assert_eq!(ticket.deadline(), Timestamp(deadline));
        prop_assert_eq!(Ticket::from_bytes(&ticket.to_bytes()), Some(ticket));
        prop_assert_eq!(Ticket::try_from(ticket.to_string()), Ok(ticket));
        prop_assert!(Ticket::try_from(junk + "g").is_err());
    }
}
