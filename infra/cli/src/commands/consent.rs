//! Asks before something that cannot be undone.

use std::io::{IsTerminal, stderr, stdin};

use anyhow::{Result, ensure};
use dialoguer::Confirm;

#[derive(Clone, Copy, clap::Args)]
pub struct Consent {
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    pub fn ask(self, question: &str) -> Result<()> {
        if !self.yes {
            ensure!(
                stdin().is_terminal() && stderr().is_terminal(),
                "this cannot be undone, and there is no terminal to ask at: pass --yes to go ahead"
            );
            let agrees = Confirm::new().with_prompt(question).default(false).interact()?;
            ensure!(agrees, "nothing was changed");
        }
        Ok(())
    }
}
