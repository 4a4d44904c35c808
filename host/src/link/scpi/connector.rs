//! Reaching a SCPI instrument, and finding out which model it is.

use std::time::Duration;

use labgate_model::{Failure, Identity};

use super::link::Link;
use super::settings::LinkSettings;
use super::wire::Wire;
use crate::config::InstrumentConfig;
use crate::link::{Address, Adopt, Capabilities, Connector, Credentials, OpenLink, Pace, Target, Unopened};
use crate::plugin::manifest::Model;
use crate::schema::Problem;

pub struct Scpi;

#[async_trait::async_trait]
impl Connector for Scpi {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            address_form: "tcp://HOST:PORT",
            describes_itself: false,
            channels_nest: false,
            takes_text: true,
        }
    }

    fn check(&self, config: &InstrumentConfig) -> Result<(), Problem> {
        let given = [
            ("security", config.security.is_some()),
            ("security_policy", config.security_policy.is_some()),
            ("server_certificate_sha256", config.server_certificate_sha256.is_some()),
            ("user_certificate", config.user_certificate.is_some()),
            ("user_key", config.user_key.is_some()),
            ("allow_clear_password", config.allow_clear_password.is_some()),
        ];
        match given.iter().find(|(_, given)| *given) {
            Some((key, _)) => Err(Problem::new(format!("/{key}"), format!("`{key}` is for OPC UA instruments only"))),
            None if config.user.is_some() => Err(Problem::new("/user", "a SCPI instrument has no log-in")),
            None => Ok(()),
        }
    }

    async fn dial(&self, to: Target<'_>, _: &Credentials, adopt: Adopt<'_>) -> Result<Box<dyn OpenLink>, Unopened> {
        let Target { address, config, manifest, .. } = to;
        let configured = manifest.model_named(to.configured.model());
        let settings = LinkSettings::for_any(configured.map_or(&manifest.models[..], std::slice::from_ref));
        let (mut link, identity, reply) = Link::open(address, to.timeout, &settings, to.pace).await?;
        let model = manifest.model_for(config, &identity).ok_or_else(|| {
            let known = manifest.models.iter().map(|model| &model.model[..]).collect::<Vec<_>>().join(", ");
            let driver = &config.driver;
            let advice = match config.treat_as {
                Some(_) => "`treat_as` holds for another vendor's device only if `model` names that device",
                None => "if it has the commands and ratings of one of them, the operator can name that in `treat_as`",
            };
            Failure::new(format!("{address} is a `{reply}`, but the driver `{driver}` knows only {known}; {advice}"))
        })?;
        link.suit(model, manifest.table(model));
        let fitted = link.fitted(model).await;
        let (energy, channels) = fitted.clone().unwrap_or_else(|_| (model.energy, model.channels.clone()));
        adopt(identity, energy, channels)?;
        // It may be listening all the same, so a stop still writes to it.
        fitted.map_err(Unopened::Mute)?;
        Ok(Box::new(link))
    }

    async fn dial_blind(&self, to: Target<'_>, presumed: &Model) -> Option<Box<dyn OpenLink>> {
        let wire = Wire::connect(to.address, to.timeout, LinkSettings::for_any([presumed]), to.pace.clone()).await;
        Some(Box::new(Link::blind(wire.ok()?, to.manifest.table(presumed))))
    }

    async fn identify(
        &self,
        address: &Address,
        models: &[&Model],
        patience: Duration,
        pace: &Pace,
    ) -> Result<(Identity, String), Failure> {
        let settings = LinkSettings::for_any(models.iter().copied());
        let (link, identity, reply) = Link::open(address, patience, &settings, pace).await?;
        link.wire.close().await;
        Ok((identity, reply))
    }
}
