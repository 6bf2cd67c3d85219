//! `--slack-target`, and the same for each other platform.

use std::collections::BTreeMap;

use clap::{Arg, ArgMatches, Args, Command, Error, FromArgMatches};
use tidegate::Adapter;
use tidegate_runtime::platform::profiles;

pub struct Targets(pub BTreeMap<Adapter, String>);

pub fn flag(adapter: Adapter) -> String {
    format!("{adapter}-target")
}

impl Args for Targets {
    fn augment_args(command: Command) -> Command {
        command.args(profiles().map(|it| {
            let help = format!(
                "Where your app takes events from {}: a URL, the ARN of a Lambda function, or `connect` for an app with no public URL",
                it.title
            );
            Arg::new(flag(it.adapter)).long(flag(it.adapter)).value_name("TARGET").help(help)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Targets {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let given = |it: &Adapter| Some((*it, matches.get_one::<String>(&flag(*it))?.clone()));
        Ok(Self(Adapter::ALL.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}
