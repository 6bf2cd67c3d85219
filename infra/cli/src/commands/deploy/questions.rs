//! What `deploy` asks at a terminal, and what it says is missing when it may not ask.

use std::io::{IsTerminal, stderr, stdin};

use anyhow::{Result, ensure};
use dialoguer::{Confirm, Input, Password};
use tidegate_runtime::platform::{Profile, profiles};

use super::cloudformation::{Parameters, Stack};
use super::secret::Secret;
use super::targets::flag;
use super::template::{set_target, target};
use crate::output::tell;

pub struct Asker {
    may_ask: bool,
}

impl Asker {
    pub fn new(asks_nothing: bool) -> Result<Self> {
        ensure!(
            asks_nothing || (stdin().is_terminal() && stderr().is_terminal()),
            "there is no terminal to ask at: pass --yes to go ahead with no questions"
        );
        Ok(Self { may_ask: !asks_nothing })
    }

    /// Sees to it that some platform has a secret, and that each which has one has a target.
    pub fn fill_in(&self, secret: &mut Secret, parameters: &mut Parameters) -> Result<()> {
        let stored = secret.variables()?;
        let has_none = profiles().all(|it| stored.get(it.variables.secret).is_none());
        let mut is_any_on = false;
        for profile @ Profile { adapter, title: platform, variables: names, .. } in profiles() {
            let has_target = target(parameters, *adapter).is_some();
            if self.may_ask && stored.get(names.secret).is_none() && (has_none || has_target) {
                let prompt =
                    format!("The signing secret for {platform}, or nothing if you do not use it");
                let answer =
                    Password::new().with_prompt(prompt).allow_empty_password(true).interact()?;
                secret.set(names.secret, &answer);
            }
            let is_on = secret.variables()?.get(names.secret).is_some();
            is_any_on |= is_on;
            ensure!(
                is_on || !has_target,
                "{platform} has a target and no secret: give {} in the file that --secrets names",
                names.secret
            );
            if is_on && !has_target {
                self.ask_for_target(profile, parameters)?;
            }
        }
        ensure!(
            is_any_on,
            r#"a signing secret is needed: give --secrets a file such as {{"SLACK_SIGNING_SECRET": "..."}}"#
        );
        Ok(())
    }

    /// A bundle's functions hold no bot, so with no target they would only log each event.
    fn ask_for_target(&self, profile: &Profile, parameters: &mut Parameters) -> Result<()> {
        let platform = profile.title;
        ensure!(
            self.may_ask,
            "{platform} has a secret and no target: pass --{}. A Rust bot is deployed with SAM",
            flag(profile.adapter)
        );
        let prompt = format!(
            "Where your app takes events from {platform} (a URL, a function's ARN, or `connect` if it has no public URL)"
        );
        let input = Input::<String>::new().with_prompt(prompt);
        input
            .validate_with(|it: &String| set_target(parameters, profile.adapter, it))
            .interact_text()?;
        Ok(())
    }

    /// Values are left out, since a target's URL can hold a credential.
    pub fn confirm(&self, stack: &Stack, changes: Vec<&str>, secret: &Secret) -> Result<()> {
        let verb = if stack.is_new() { "creates" } else { "upgrades" };
        tell(format_args!("This {verb} stack {} in {}.", stack.name, stack.region));
        if !stack.is_new() {
            tell(format_args!("It uses the bundle's template, so edits of your own are undone."));
        }
        if !changes.is_empty() {
            tell(format_args!("It sets {}.", changes.join(", ")));
        }
        let (name, age) = (&secret.name, if secret.exists() { "existing" } else { "new" });
        match &*secret.changes.join(", ") {
            "" => tell(format_args!("It uses the {age} secret {name}.")),
            changes => tell(format_args!("It writes {changes} to the {age} secret {name}.")),
        }
        let agrees = !self.may_ask
            || Confirm::new().with_prompt("Go ahead?").wait_for_newline(true).interact()?;
        ensure!(agrees, "nothing was deployed");
        Ok(())
    }
}
