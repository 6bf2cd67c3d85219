//! A function's cold start. On AWS most of it is TLS handshakes, so they are made together.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_sqs::types::QueueAttributeName;
use lambda_runtime::Error;

use crate::aws::Aws;
use crate::config::{Purpose, Resources, Settings};
use crate::dispatch::Dispatcher;
use crate::handler::Bot;
use crate::model::{SettingWarning, Timestamp};
use crate::ports::{Backend, Queue, Transports, Variables};
use crate::store::Overrides;
use crate::telemetry;

/// A first invocation is waiting, and can make its own connections if these are slow.
const WARM_UP: Duration = Duration::from_millis(500);

pub struct Start {
    pub settings: Arc<Settings>,
    pub resources: Resources,
    pub backend: Backend,
    /// With the time at which they were read.
    pub overrides: Option<(Overrides, Timestamp)>,
    transports: Transports,
    aws: Aws,
}

impl Start {
    pub async fn new(purpose: Purpose) -> Result<Self, Error> {
        let mut variables = Variables::from_process();
        let fetches_secrets =
            variables.get("SECRET_ID").is_some() && purpose != Purpose::Maintenance;
        let (mut settings, resources) = Settings::load(
            &variables,
            if fetches_secrets { Purpose::Maintenance } else { purpose },
        )?;
        if variables.get("AWS_LAMBDA_RUNTIME_API").is_none() {
            return Err("this is a Lambda function; to run it locally, use `tidegate dev`".into());
        }
        let transports = Transports::new(&variables)?;
        let aws = Aws::from_variables(&variables, transports.aws.clone())?;
        let backend = aws.backend(&resources);

        let (now, is_ingress) = (backend.now(), purpose == Purpose::Ingress);
        let secrets = async {
            if fetches_secrets {
                aws.add_stored_secrets(&mut variables).await?;
                settings = Settings::parse(&variables, purpose)?;
            }
            Ok::<_, Error>(())
        };
        // For the sweeper, this only opens the connection.
        let overrides = Overrides::read(&backend, now + WARM_UP);
        let queue = backend.clock.until(now + WARM_UP, async {
            if is_ingress {
                let ask =
                    aws.sqs().get_queue_attributes().queue_url(&resources.queue_urls[&Queue::Main]);
                _ = ask.attribute_names(QueueAttributeName::FifoQueue).send().await;
            }
        });
        let (secrets, overrides, _) = futures::join!(secrets, overrides, queue);
        secrets?;
        if is_ingress {
            settings.log_warnings(&variables);
        }
        let overrides = overrides.ok().map(|overrides| (overrides, now));
        Ok(Self { settings: settings.into(), resources, backend, overrides, transports, aws })
    }

    pub async fn dispatcher(&self, bot: Bot) -> Result<Arc<Dispatcher>, Error> {
        if cfg!(panic = "abort") {
            let why =
                r#"a handler's panic would kill the function: set it to "unwind" in Cargo.toml"#;
            let setting = "profile.release.panic".into();
            telemetry::setting_warning(&SettingWarning { setting, why: why.into() });
        }
        let transport = self.transports.outbound.clone();
        Ok(Dispatcher::start(bot, &self.settings, transport, &self.aws, &self.backend)
            .await?
            .into())
    }
}
