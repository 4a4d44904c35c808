//! The `model` interface: instruments and steps, for rules and drivers alike.

use std::sync::Arc;

use wasmtime::component::Resource;
use wasmtime::{Result, format_err};

use super::bindings::{model, types};
use super::convert::all;
use super::handles::{InstrumentHandle, StepHandle};
use super::sandbox::Sandbox;
use labgate_model::scpi::Pattern;
use labgate_model::{Action, Step};

impl Sandbox {
    pub fn push_steps(&mut self, steps: &Arc<[Step]>) -> Result<Vec<Resource<StepHandle>>> {
        (0..steps.len()).map(|index| Ok(self.table.push(StepHandle { steps: steps.clone(), index })?)).collect()
    }

    fn step(&self, step: &Resource<StepHandle>) -> Result<&Step> {
        let StepHandle { steps, index } = self.table.get(step)?;
        Ok(&steps[*index])
    }
}

impl types::Host for Sandbox {}
impl model::Host for Sandbox {}

impl model::HostInstrument for Sandbox {
    fn alias(&mut self, instrument: Resource<InstrumentHandle>) -> Result<String> {
        Ok(self.table.get(&instrument)?.alias.clone())
    }

    fn driver(&mut self, instrument: Resource<InstrumentHandle>) -> Result<String> {
        Ok(self.table.get(&instrument)?.driver.clone())
    }

    fn identity(&mut self, instrument: Resource<InstrumentHandle>) -> Result<types::Identity> {
        let profile = self.table.get(&instrument)?;
        Ok(labgate_model::Identity { model: profile.model().into(), ..profile.identity.clone() }.into())
    }

    fn true_model(&mut self, instrument: Resource<InstrumentHandle>) -> Result<String> {
        Ok(self.table.get(&instrument)?.identity.model.clone())
    }

    fn has_energy(&mut self, instrument: Resource<InstrumentHandle>) -> Result<bool> {
        Ok(self.table.get(&instrument)?.energy)
    }

    fn channels(&mut self, instrument: Resource<InstrumentHandle>) -> Result<Option<Vec<types::Channel>>> {
        Ok(self.table.get(&instrument)?.channels.clone().map(all))
    }

    fn choices(
        &mut self,
        instrument: Resource<InstrumentHandle>,
        channel: String,
        quantity: String,
    ) -> Result<Option<Vec<String>>> {
        Ok(self.table.get(&instrument)?.quantity(&channel, &quantity).ok().and_then(|(_, it)| it.choices.clone()))
    }

    fn drop(&mut self, instrument: Resource<InstrumentHandle>) -> Result<()> {
        self.release(instrument)
    }
}

impl model::HostStep for Sandbox {
    fn text(&mut self, step: Resource<StepHandle>) -> Result<String> {
        Ok(self.step(&step)?.action.to_string())
    }

    fn effects(&mut self, step: Resource<StepHandle>) -> Result<Vec<types::Effect>> {
        Ok(all(self.step(&step)?.effects.clone()))
    }

    fn header_matches(&mut self, step: Resource<StepHandle>, pattern: String) -> Result<bool> {
        let pattern: Pattern = pattern.parse().map_err(|why| format_err!("{why}"))?;
        Ok(matches!(&self.step(&step)?.action, Action::Scpi(command) if command.matches(&pattern)))
    }

    fn scpi(&mut self, step: Resource<StepHandle>) -> Result<Option<types::ScpiCommand>> {
        let Action::Scpi(command) = &self.step(&step)?.action else { return Ok(None) };
        Ok(command.declared().map(|declared| types::ScpiCommand {
            id: declared.id.clone(),
            query: command.replies(),
            suffixes: declared.suffixes.clone(),
            arguments: declared.arguments.iter().map(|argument| argument.clone().map(Into::into)).collect(),
        }))
    }

    fn opcua(&mut self, step: Resource<StepHandle>) -> Result<Option<types::OpcuaOperation>> {
        let Action::Opcua(operation) = &self.step(&step)?.action else { return Ok(None) };
        Ok(Some(operation.clone().into()))
    }

    fn drop(&mut self, step: Resource<StepHandle>) -> Result<()> {
        self.release(step)
    }
}
