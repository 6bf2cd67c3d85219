//! Who the bot is on GitHub: which comments are its own, and which are addressed to it.

use http::HeaderMap;
use pulldown_cmark::{Event as Markdown, Parser, Tag, TagEnd};

use super::app::APP_ID;
use super::requests::{OWNERS_ID, OWNERS_TYPE};
use crate::model::Payload;
use crate::platform::verified::header;
use crate::ports::{Reader, parse};

pub const SLUG: &str = "GITHUB_APP_SLUG";

pub struct BotIdentity {
    app_id: Option<String>,
    /// In lower case.
    names: Vec<String>,
}

impl BotIdentity {
    pub fn read(reader: &mut Reader<'_>) -> Self {
        let names = names_in(reader.text(SLUG).unwrap_or_default());
        Self { app_id: reader.text(APP_ID).map(str::to_owned), names }
    }

    pub fn advice(&self) -> Option<String> {
        self.names.is_empty().then(|| format!(
            "{SLUG} is not set, so no comment counts as addressed to the app, nobody is told of a failure, and the app is sent its own reviews. One that posts with a person's token is sent its own comments too, and may answer itself"
        ))
    }

    /// Only for a comment or a review. An app does want to hear of its own checks and pull requests.
    pub fn wrote(&self, payload: &Payload, headers: &HeaderMap) -> bool {
        let Some(writing) = ["comment", "review"].into_iter().find(|it| payload.at(it).is_object())
        else {
            return false;
        };
        let author = payload.id(&format!("{writing}.user.id"));
        let login = payload.text("sender.login").unwrap_or_default().to_lowercase();
        let has_its_name = self.names.iter().any(|it| it == login.trim_end_matches("[bot]"));
        // A person who has authorised the app can comment through it too.
        let through =
            payload.id("comment.performed_via_github_app.id").filter(|_| is_by_a_bot(payload));
        let hooks_app = header(headers, OWNERS_ID)
            .filter(|_| header(headers, OWNERS_TYPE) == Some("integration"));
        let is_its_app =
            through.is_some_and(|id| [self.app_id.as_deref(), hooks_app].contains(&Some(&id)));
        (has_its_name || is_its_app) && author.is_none_or(|id| Some(id) == payload.id("sender.id"))
    }

    /// By `@name` outside quotations and code, or by `/name` at the start.
    pub fn is_addressed_in(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        let begins_with_a_name = |text: &str| {
            let mut rests = self.names.iter().filter_map(|name| text.strip_prefix(name));
            // `@name/team` is a team's.
            rests.any(|rest| !rest.starts_with(|it| is_in_a_name(it) || it == '/'))
        };
        let mentions = |prose: &str| {
            let mut marks = prose.match_indices('@').map(|(at, _)| prose.split_at(at));
            marks.any(|(before, after)| {
                !before.ends_with(is_in_a_name) && begins_with_a_name(&after[1..])
            })
        };
        text.trim_start().strip_prefix('/').is_some_and(begins_with_a_name)
            || mentions(&prose_in(&text))
    }
}

pub fn is_by_a_bot(payload: &Payload) -> bool {
    payload.text("sender.type").is_some_and(|it| it.eq_ignore_ascii_case("bot"))
}

/// Each may be written as a mention, as the bot's login, as the app's URL, or as the app's own name.
pub fn names_in(list: &str) -> Vec<String> {
    let name = |item: &str| {
        let last = item.trim_end_matches('/').rsplit('/').next()?.to_lowercase();
        let words = Vec::from_iter(parse::ids(last.trim_end_matches("[bot]")));
        (!words.is_empty()).then(|| words.join("-"))
    };
    parse::items(list).filter_map(name).collect()
}

/// For a comment that is addressed to the bot.
pub fn without_addresses(text: &str) -> String {
    let words = Vec::from_iter(text.split_whitespace());
    let is_a_command = words.first().is_some_and(|it| it.starts_with('/')) && !text.contains('@');
    let words = words[usize::from(is_a_command)..].iter().copied();
    Vec::from_iter(words.filter(|it| !it.starts_with('@'))).join(" ")
}

fn is_in_a_name(character: char) -> bool {
    character.is_alphanumeric() || "-_".contains(character)
}

/// What its author wrote in their own words. "Quote reply" repeats someone else's mention.
fn prose_in(markdown: &str) -> String {
    // To Markdown, a line straight after a quotation goes on with it, but people answer there.
    let unquoted = Vec::from_iter(markdown.lines().filter(|it| !it.trim_start().starts_with('>')));
    let (mut prose, mut is_in_code) = (String::new(), false);
    for piece in Parser::new(&unquoted.join("\n")) {
        match piece {
            Markdown::Start(Tag::CodeBlock(_)) => is_in_code = true,
            Markdown::End(TagEnd::CodeBlock) => is_in_code = false,
            Markdown::Text(text) | Markdown::Html(text) if !is_in_code => prose.push_str(&text),
            _ => prose.push(' '),
        }
    }
    prose
}
