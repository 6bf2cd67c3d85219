//! The upgrade from release 0.1, which kept a conversation's order on the queue.
//!
//! A new worker takes an event off the queue before it has run, and an old one would then start the
//! conversation's next. So nothing is to start while both are serving. Nor may the upgrade be rolled
//! back, which would delete the table that holds those events' bodies.

use anyhow::{Context, Result};
use aws_config::SdkConfig;
use tidegate_runtime::admission::FRESH_FOR;
use tidegate_runtime::store::Change;

use super::cloudformation::Parameters;
use crate::discovery;
use crate::output::tell;

/// A parameter that only release 0.1's template has.
const MARK: &str = "WorkerInvocations";

/// The parameters whose defaults have changed since, with what they were.
const OLD_DEFAULTS: [(&str, &str); 3] =
    [("DetachTimeout", "30m"), ("HandlerTimeout", "5m"), ("Completion", "response")];

pub fn is_needed(parameters: &Parameters) -> bool {
    parameters.contains_key(MARK)
}

/// CloudFormation keeps a parameter's value, and cannot tell whether anyone chose it.
pub fn clear_old_defaults(parameters: &mut Parameters) {
    for (name, old) in OLD_DEFAULTS {
        if is_needed(parameters) && parameters.get(name).is_some_and(|it| it == old) {
            parameters.remove(name);
            tell(format_args!(
                "{name} had the old default, and gets the new one unless you pass --set {name}={old}."
            ));
        }
    }
}

/// Does `deploy`. If the stack is not paused, it is paused meanwhile.
pub async fn keeping_order(
    config: &SdkConfig,
    stack: &str,
    deploy: impl Future<Output = Result<()>>,
) -> Result<()> {
    let old = discovery::on_aws(config, stack).await?.open_for_overrides()?;
    if old.overrides().await?.is_paused {
        return deploy.await;
    }
    tell(format_args!(
        "Runs are paused for the upgrade. If it is cut short, run `tidegate resume`."
    ));
    let pause = |is_paused| Change::Pause(None, is_paused);
    pause(true)
        .apply(&old.backend, old.deadline())
        .await
        .context("cannot pause the stack, so nothing was deployed")?;
    tokio::time::sleep(FRESH_FOR).await;

    deploy.await.context(
        "the upgrade did not finish, and the stack is paused: deploy again, and then run `tidegate resume`",
    )?;
    let resumed = async {
        anyhow::Ok(discovery::on_aws(config, stack).await?.open()?.0.change(pause(false)).await?)
    };
    resumed.await.map(drop).context("the stack may still be paused: run `tidegate resume`")
}
