//! What the last hour's logs say of the app, which no probe can show.

use std::time::Duration;

use tidegate_runtime::config::Settings;
use tidegate_runtime::model::Finding;
use tidegate_runtime::ports::causes;

use super::Check;
use super::settings::limit_without_a_helper;
use crate::ops::{Deployment, Recent, RecentReader, brief_duration};

const SPAN: Duration = Duration::from_secs(3600);

pub async fn check_all(deployment: &Deployment, handler_time: Option<Duration>) -> [Check; 2] {
    let [runs, notices] = match RecentReader::new(SPAN).read(deployment).await {
        Ok(recent) => [runs(&recent, &deployment.settings, handler_time), notices(&recent)],
        Err(error) => {
            [(); 2].map(|()| Finding::Warning(format!("not checked: {}", causes(&error))))
        }
    };
    [Check::new("runs", Ok(runs)), Check::new("notices", Ok(notices))]
}

fn runs(recent: &Recent, settings: &Settings, handler_time: Option<Duration>) -> Finding {
    let mut warnings = recent.bare_acknowledgements();
    // Under `auto`, only the logs can say whether the shorter limit applies.
    let wanted = handler_time.unwrap_or_default().max(settings.handler_timeout);
    if let Some(limit) = limit_without_a_helper(settings).filter(|it| *it < wanted)
        && recent.has_a_run_that_answered_last()
    {
        warnings.push(format!(
            "some runs answered last, and those are cut short after {}, not {}: add the helper, or \
             raise WORKER_TIMEOUT and HANDLER_TIMEOUT",
            brief_duration(limit),
            brief_duration(wanted)
        ));
    }
    match warnings[..] {
        [] => Finding::Good("no target's recent runs look like bare acknowledgements".into()),
        _ => Finding::Warning(warnings.join("; ")),
    }
}

fn notices(recent: &Recent) -> Finding {
    let reasons = Vec::from_iter(recent.reasons_nobody_was_told());
    match reasons.last() {
        None => Finding::Good("in the last hour, nobody who was owed one went without".into()),
        Some(why) => Finding::Warning(format!(
            "nobody could be told of {} of the requests that were given up in the last hour ({why}): \
             give the gate a token, or the app the helper",
            reasons.len()
        )),
    }
}
