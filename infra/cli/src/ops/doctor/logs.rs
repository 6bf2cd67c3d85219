//! What the last hour's logs say of the app, which no probe can show.

use std::time::Duration;

use tidegate_runtime::model::Finding;
use tidegate_runtime::ports::causes;

use super::Check;
use crate::ops::{Deployment, Recent, RecentReader};

const SPAN: Duration = Duration::from_secs(3600);

pub async fn check_all(deployment: &Deployment) -> [Check; 2] {
    let [runs, notices] = match RecentReader::new(SPAN).read(deployment).await {
        Ok(recent) => [runs(&recent), notices(&recent)],
        Err(error) => {
            [(); 2].map(|()| Finding::Warning(format!("not checked: {}", causes(&error))))
        }
    };
    [Check::new("runs", Ok(runs)), Check::new("notices", Ok(notices))]
}

fn runs(recent: &Recent) -> Finding {
    match recent.bare_acknowledgements()[..] {
        [] => Finding::Good("no target's recent runs look like bare acknowledgements".into()),
        ref warnings => Finding::Warning(warnings.join("; ")),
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
