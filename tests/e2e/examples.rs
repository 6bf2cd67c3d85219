#[path = "../../functions/examples/hello/bot.rs"]
mod hello;
#[path = "../../functions/examples/linear-agent/bot.rs"]
mod linear_agent;

use tidegate::Kind;
use tidegate_tests::app::App;
use tidegate_tests::fixtures::{draft, fixture};
use tidegate_tests::platforms::{activities, command_answered_at, inputs, replying_to, success};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::{Draft, Sample};

#[tokio::test]
async fn hello_answers_a_mention_once_whatever_slack_says_about_it_afterwards() {
    let api = App::replying([success()]).await;
    let rig = replying_to(&api, Some(hello::bot()), &[]).await;
    for name in [
        "app-mention",
        "message-mention-twin",
        "message-own-bot",
        "message-changed-root",
        "message-changed-own-bot",
    ] {
        rig.admit(&fixture(&format!("slack-{name}.json"))).await;
    }
    rig.settle().await;
    rig.admit(&command_answered_at(&api.url)).await;
    rig.settle().await;
    let texts = Vec::from_iter(api.seen.all().iter().map(|seen| seen.json()["text"].clone()));
    assert_eq!(texts, ["Hello! You said: &lt;@U0KETTLEBT&gt; water the ferns", "Hello from /ask"]);
}

#[tokio::test]
async fn the_agent_is_stopped_midway_and_answers_the_next_prompt() {
    let api = App::replying([success()]).await;
    let rig = replying_to(&api, Some(linear_agent::bot()), &[("STRATEGY", "queue")]).await;
    let say = |text: &str, sample| {
        Draft { text: text.into(), ..draft("org").in_conversation(1) }.build(sample)
    };
    rig.admit(&say(&"word ".repeat(30), Sample::LinearSession)).await;
    api.seen.reaches(2).await;
    rig.admit(&say("", Sample::LinearStop)).await;
    rig.admit(&say("two words", Sample::LinearPrompt)).await;
    rig.settle().await;
    let responses = inputs(&api).into_iter().filter(|it| it["content"]["type"] == "response");
    assert_eq!(
        Vec::from_iter(responses.map(|it| it["content"]["body"].clone())),
        ["Stopped.", "Words read: 2"]
    );
    assert!(activities(&api).contains(&"thought".into()));
    assert_eq!(rig.logs.outcomes(), ["cancelled", "handled", "handled"]);
}

#[tokio::test]
async fn hello_answers_three_direct_lines_once_and_has_its_own_words_for_its_rate() {
    let api = App::replying([success()]).await;
    let settings = [
        ("STRATEGY", "burst"),
        ("DEBOUNCE_INTERVAL", "3s"),
        ("DM_CONVERSATION", "channel"),
        ("NOTICES", "forward"),
        ("TENANT_RATE", "1/h"),
    ];
    let rig = replying_to(&api, Some(hello::bot()), &settings).await;
    for lines in [&["a", "b", "c"][..], &["d"]] {
        for text in lines {
            rig.admit(
                &Draft { text: (*text).into(), ..draft("T1") }.build(Sample::SlackDirectMessage),
            )
            .await;
        }
        rig.settle().await;
    }
    let texts =
        Vec::from_iter(api.seen.reaches(2).await.iter().map(|it| it.json()["text"].clone()));
    assert_eq!(texts, ["Hello! You said: a / b / c", "That is enough hellos for now."]);
}

#[tokio::test]
async fn the_agent_reads_a_burst_together_and_a_prompt_that_fails_ends_in_an_error() {
    let api = App::replying([success()]).await;
    let settings = [("STRATEGY", "burst"), ("DEBOUNCE_INTERVAL", "3s")];
    let rig = replying_to(&api, Some(linear_agent::bot()), &settings).await;
    for (text, session) in [("one", 1), ("two", 1), (" ", 2)] {
        let draft = Draft { text: text.into(), ..draft("org").in_conversation(session) };
        rig.admit(&draft.build(Sample::LinearPrompt)).await;
    }
    rig.settle().await;
    let mut kinds = activities(&api);
    kinds.sort();
    assert_eq!(kinds, ["action", "action", "error", "response"]);
}

#[tokio::test]
async fn handlers_get_typed_events() {
    let rig = Rig::start(&[]).await;
    for (file, expected) in [
        ("slack-app-mention.json", "mention U0MIRA0001 <@U0KETTLEBT> water the ferns"),
        ("slack-message-file-share.json", "message U0MIRA0001 "),
        ("slack-message-other-bot.json", "Other"),
        ("slack-command.form", "command /kettle boil 2+2 cups & café 100%"),
        ("slack-block-actions-thread.form", "block_actions approve Some(\"yes\")"),
        ("slack-agent-session-stopped.json", "Stop"),
        (
            "linear-agent-created.json",
            "session true <issue identifier=\"GAR-7\"><title>Water the ferns</title></issue>",
        ),
        (
            "linear-comment-reply.json",
            "message 00000000-0000-4000-8000-000000000005 The tall ones.",
        ),
        (
            "linear-notification-comment-mention.json",
            "mention 00000000-0000-4000-8000-000000000005 @kettle please handle this",
        ),
        ("linear-issue-update.json", "Other"),
    ] {
        rig.admit(&fixture(file)).await;
        rig.settle().await;
        let event = rig.probe.started.take().remove(0);
        let described = match event.kind() {
            Kind::Mention(it) => format!("mention {} {}", it.user, it.text),
            Kind::Message(it) => format!("message {} {}", it.user, it.text),
            Kind::Command(it) => format!("command {} {}", it.name, it.text),
            Kind::Interaction(it) => format!("{} {} {:?}", it.kind, it.id, it.value),
            Kind::AgentSession(it) => format!("session {} {}", it.is_new, it.prompt),
            other => format!("{other:?}"),
        };
        assert_eq!(described, expected);
        assert!(
            event.json().is_object() && !format!("{event:?} {:?}", event.kind()).contains("ferns")
        );
    }
}
