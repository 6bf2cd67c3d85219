use serde_json::{Value, json};

use super::links::part_of_event_id;
use super::requests::{EVENT, OWNERS_ID, OWNERS_TYPE};
use crate::model::{Adapter, Invalid, Role, Summary, Timestamp};
use crate::platform::testing::{Body, NOW};
use crate::platform::{Delivery, Secrets, verify};

const NAMED: [(&str, &str); 1] = [("GITHUB_APP_SLUG", "Kettle")];
const WRITTEN: &str = "2026-09-21T14:00:00Z";

fn event(kind: &str, fields: Value) -> Body {
    let mut body = json!({
        "installation": { "id": 7 },
        "repository": { "id": 40, "full_name": "Heron/garden", "owner": { "id": 9 } },
        "sender": { "id": 5, "login": "mira", "type": "User" },
    });
    fields.as_object().unwrap().iter().for_each(|(name, value)| body[name] = value.clone());
    with_header(Body::new(Adapter::GitHub, body.to_string()), EVENT, kind)
}

fn with_header(mut body: Body, name: &'static str, value: &str) -> Body {
    body.headers.insert(name, value.parse().unwrap());
    body
}

fn comment(text: &str) -> Body {
    let comment = json!({ "id": 300, "body": text, "user": { "id": 5 }, "updated_at": WRITTEN });
    event(
        "issue_comment",
        json!({ "action": "created", "issue": { "number": 12 }, "comment": comment }),
    )
}

fn by_the_app(body: &Body) -> Body {
    body.edited(|it| it["sender"] = json!({ "id": 5, "login": "kettle[bot]", "type": "Bot" }))
}

fn work(delivery: Delivery) -> Summary {
    let Delivery::Work(event) = delivery else { panic!("it is not work") };
    event
}

fn is_own(body: &Body, settings: &[(&str, &str)]) -> bool {
    matches!(body.classify(settings), Delivery::Ignored(_, "own_message"))
}

/// The example in GitHub's own guide, whose body is no JSON.
#[test]
fn the_published_signature_verifies() {
    let digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let signed = with_header(
        Body::new(Adapter::GitHub, ""),
        "x-hub-signature-256",
        &format!("sha256={digest}"),
    );
    let check = |secrets, body: &'static str| {
        verify(
            Adapter::GitHub,
            &signed.headers,
            body.into(),
            &Secrets::parse(secrets).unwrap(),
            NOW,
        )
        .err()
    };
    assert!(matches!(
        check("old,It's a Secret to Everybody", "Hello, World!"),
        Some(Invalid::Malformed(_))
    ));
    assert!(matches!(
        check("It's a Secret to Everybody", "Hello, World?"),
        Some(Invalid::Signature(_))
    ));
}

#[test]
fn neither_a_header_nor_a_form_nor_a_later_arrival_changes_an_identity() {
    let first = comment("hello");
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", str::from_utf8(&first.bytes).unwrap())
        .finish();
    let others = [
        with_header(with_header(first.clone(), EVENT, "push"), "x-github-delivery", "another"),
        Body { bytes: form.into(), ..first.clone() },
    ];
    for other in others {
        assert_eq!(
            work(other.classify_at(Timestamp(u32::MAX.into()), &[]).unwrap()).id,
            first.summary().id
        );
    }
    assert_ne!(comment("hello!").summary().id, first.summary().id);
}

#[test]
fn the_tenant_is_the_installation_or_else_the_owner_or_else_shared() {
    for (fields, tenant) in [
        (json!({}), "github:7"),
        (json!({ "installation": null }), "github:owner-9"),
        (
            json!({ "installation": null, "repository": null, "organization": { "id": 8 } }),
            "github:owner-8",
        ),
        (json!({ "installation": null, "repository": null }), "github:shared"),
    ] {
        let event = event("ping", fields).summary();
        assert_eq!((event.tenant.to_string(), event.person.as_deref()), (tenant.into(), Some("5")));
        crate::platform::check_tenant_id(&event.tenant).unwrap();
    }
}

#[test]
fn all_that_is_about_one_pull_request_is_one_conversation() {
    let check = |base: u64| json!({ "head_sha": "abc", "pull_requests": [{ "number": 12, "base": { "repo": { "id": base } } }] });
    for (kind, fields, subject) in [
        ("issue_comment", json!({ "issue": { "number": 12 }, "comment": { "id": 1 } }), "12"),
        (
            "pull_request_review_comment",
            json!({ "pull_request": { "number": 12 }, "comment": { "commit_id": "abc" } }),
            "12",
        ),
        ("discussion", json!({ "discussion": { "number": 13 } }), "13"),
        ("check_run", json!({ "check_run": check(40) }), "12"),
        ("workflow_run", json!({ "workflow_run": check(41) }), "abc"),
        (
            "check_suite",
            json!({ "check_suite": { "head_sha": "abc", "pull_requests": [] } }),
            "abc",
        ),
        ("commit_comment", json!({ "comment": { "commit_id": "abc" } }), "abc"),
        ("workflow_job", json!({ "workflow_job": { "run_id": 12 } }), "run-12"),
    ] {
        assert_eq!(
            event(kind, fields).summary().conversation.unwrap().parts(),
            ["40", subject],
            "{kind}"
        );
    }
    let push =
        |name: &str, sha: &str| event("push", json!({ "ref": name, "after": sha })).summary();
    assert_eq!(push("secret-plan", "a").conversation, push("secret-plan", "b").conversation);
    assert_ne!(push("secret-plan", "a").conversation, push("main", "a").conversation);
    assert!(!format!("{:?}", push("secret-plan", "a")).contains("secret"));
    assert_eq!(event("star", json!({})).summary().conversation, None);
}

#[test]
fn only_the_apps_own_comments_and_reviews_are_ignored() {
    let own = by_the_app(&comment("done"));
    let through_it =
        own.edited(|it| it["comment"]["performed_via_github_app"] = json!({ "id": 77 }));
    let on_a_hook_of =
        |kind| with_header(with_header(through_it.clone(), OWNERS_ID, "77"), OWNERS_TYPE, kind);
    assert!(
        is_own(&on_a_hook_of("integration"), &[])
            && is_own(&through_it, &[("GITHUB_APP_ID", "77")])
    );
    assert!(!is_own(&on_a_hook_of("repository"), &[("GITHUB_APP_ID", "78")]));
    for slug in
        ["kettle", "@Kettle", "kettle[bot]", "https://github.com/apps/kettle/", "other, kettle"]
    {
        assert!(is_own(&own, &[("GITHUB_APP_SLUG", slug)]), "{slug}");
    }
    assert!(is_own(
        &by_the_app(&event("pull_request_review", json!({ "review": { "id": 1 } }))),
        &NAMED
    ));

    assert_eq!(super::bot::names_in("My App, @other[bot]"), ["my-app", "other"]);
    let persons =
        on_a_hook_of("integration").edited(|it| it["sender"] = json!({ "id": 5, "type": "User" }));
    let deletes_anothers = own.edited(|it| it["comment"]["user"]["id"] = 6.into());
    let its_check = by_the_app(&event("check_run", json!({ "check_run": {} })));
    for other in [persons, deletes_anothers, its_check] {
        assert!(!is_own(&other, &NAMED));
    }
    let another_bots = own.summary();
    assert!(another_bots.is_from_bot && another_bots.role == Role::Other);
}

#[test]
fn a_comment_addresses_the_app_only_in_its_authors_own_words() {
    let is_addressed = |text| work(comment(text).classify(&NAMED)).stands_for_mention;
    for text in [
        "@kettle help",
        "Hi (@KETTLE), help",
        "> quoted\n@kettle.",
        " /kettle review",
        "`x` @kettle `y`",
        "I can`t build it, @kettle",
        "_@kettle_ help",
        "- one\n    - @kettle",
        "<p>@kettle help</p>",
    ] {
        assert!(is_addressed(text), "{text}");
    }
    for text in [
        "kettle",
        "@kettles",
        "@kettle-two",
        "me@kettle.com",
        "@kettle/team",
        "> @kettle help\nYes",
        "`@kettle`",
        "```\n@kettle\n```",
        "~~~\n@kettle\n~~~",
        "Run:\n\n    @kettle help",
        "`` @kettle ``",
        "@kettle_two",
        "a /kettle",
    ] {
        assert!(!is_addressed(text), "{text}");
    }
}

#[test]
fn an_event_is_dated_by_its_arrival_unless_its_body_says_when_it_happened() {
    let written = comment("").summary().role.message_time();
    let (subject, review) = (json!({ "updated_at": WRITTEN }), json!({ "submitted_at": WRITTEN }));
    for (fields, time) in [
        (json!({ "action": "opened", "issue": subject }), written),
        (json!({ "action": "opened", "pull_request": subject }), written),
        (json!({ "action": "submitted", "review": review }), written),
        (
            json!({ "action": "dismissed", "review": review, "pull_request": subject }),
            Some(NOW.into()),
        ),
    ] {
        assert_eq!(event("any", fields).summary().happened_at, time);
    }
    let by_another_bot = comment("").edited(|it| it["sender"]["type"] = json!("Bot")).summary();
    assert_eq!((by_another_bot.is_from_bot, by_another_bot.happened_at), (true, written));
}

#[test]
fn only_an_installations_own_body_can_uninstall_it() {
    let installation = json!({ "id": 7, "account": {}, "suspended_at": WRITTEN });
    let about_it = |action| {
        event("installation", json!({ "action": action, "installation": installation })).summary()
    };
    assert_eq!(about_it("deleted").role, Role::Stop(NOW.into()));
    assert_eq!(
        about_it("suspend").role,
        Role::Stop(comment("").summary().role.message_time().unwrap())
    );
    assert!(about_it("suspend").is_uninstall() && !about_it("unsuspend").is_stop());
    assert!(!crate::platform::withdraws_access(&about_it("created")));
    assert!(
        !event("installation", json!({ "action": "deleted", "label": {} })).summary().is_stop()
    );
}

#[test]
fn a_url_gives_a_part_of_the_ids_of_its_events() {
    let id = comment("hello").summary().id.to_string();
    let names_it = |url: &str| {
        part_of_event_id(&url.parse().unwrap()).is_some_and(|it| id.contains(&format!("/{it}/")))
    };
    for end in
        ["issues/12", "pull/12/files?w=1", "pull/12#issuecomment-300", "pull/12#discussion_r300"]
    {
        assert!(names_it(&format!("https://git.example/heron/Garden/{end}")), "{end}");
    }
    for end in
        ["garden/issues/1", "garden/issues/12#issuecomment-30", "other/issues/12", "garden/issues"]
    {
        assert!(!names_it(&format!("https://github.com/heron/{end}")), "{end}");
    }
}
