//! From what a driver or an agent asks for to the steps that the rules see and the link sends.

use std::sync::Arc;

use super::session::Session;
use crate::link::Unresolved;
use crate::plugin::{DriverInstance, DriverLink, Explanation};
use labgate_model::scpi::Table;
use labgate_model::text::excerpt;
use labgate_model::{Action, Effect, Failure, Request, Step};

const MAX_STEPS: usize = 256;
const MAX_EFFECTS_PER_STEP: usize = 64;

/// Parses or resolves a driver's plan. Only what the table or the server declares gets through.
pub async fn resolve(session: &Session, requests: &[Request]) -> Result<Vec<Action>, Failure> {
    check_length(requests.len())?;
    let mut connection = session.connection().await?;
    let mut actions = Vec::new();
    for request in requests {
        actions.push(connection.link.resolve(request).await.map_err(|unresolved| match unresolved {
            Unresolved::Undeclared { text, why } => {
                session.instrument.driver.fault(&format!("it may not send `{}`: {why}", excerpt(text, 100)))
            }
            Unresolved::Failed(failure) => failure,
        })?);
    }
    Ok(actions)
}

/// None unless each request is a SCPI command that the table declares.
pub fn parse_declared<'a>(table: &Table, requests: impl ExactSizeIterator<Item = &'a Request>) -> Option<Vec<Action>> {
    check_length(requests.len()).ok()?;
    let parse = |request: &Request| match request {
        Request::Scpi(text) => table.parse_declared(text).ok().map(Action::Scpi),
        _ => None,
    };
    requests.map(parse).collect()
}

/// Parses an agent's own text, in which a command need not be declared.
pub fn parse_raw(table: &Table, text: &str) -> Result<Vec<Action>, Failure> {
    let commands = table.parse(text).map_err(|error| {
        let place = if text.trim().contains('\n') { format!("line {}: ", error.line) } else { String::new() };
        Failure::new(format!("{place}{error}. Nothing was sent"))
    })?;
    check_length(commands.len())?;
    Ok(commands.into_iter().map(Action::Scpi).collect())
}

fn check_length(steps: usize) -> Result<(), Failure> {
    match steps {
        0 => Err(Failure::new("there is nothing to send")),
        1..=MAX_STEPS => Ok(()),
        _ => Err(Failure::new(format!("{steps} steps are more than the {MAX_STEPS} that one call may send"))),
    }
}

/// Has the driver say what each action does, and takes the rewritten form of each in its place.
pub async fn explain(
    driver: &DriverInstance,
    link: Arc<dyn DriverLink>,
    table: &Table,
    actions: Vec<Action>,
) -> Result<Arc<[Step]>, Failure> {
    let bare = actions.iter().map(|action| Step { action: action.clone(), effects: Vec::new() }).collect();
    let explanations = driver.explain(link.clone(), bare).await?;
    let profile = link.profile();
    let step = |(action, explanation)| {
        let step = apply(table, action, explanation)?;
        // A misspelt channel or quantity would slip past every bound on the true one.
        for effect in step.effects.iter().filter(|effect| !effect.is_opaque()) {
            let (channel, quantity) = profile.quantity(&effect.channel, &effect.quantity).map_err(|why| why.message)?;
            if (&channel.name, &quantity.name) != (&effect.channel, &effect.quantity) {
                return Err(format!("it must name `{}` and `{}` exactly", channel.name, quantity.name));
            }
        }
        Ok(step)
    };
    let steps: Result<Arc<[Step]>, String> = actions.into_iter().zip(explanations).map(step).collect();
    steps.map_err(|why| driver.fault(&format!("in explaining a step, {why}")))
}

fn apply(table: &Table, action: Action, Explanation { rewritten, effects }: Explanation) -> Result<Step, String> {
    if effects.len() > MAX_EFFECTS_PER_STEP {
        return Err(format!("it gave more than {MAX_EFFECTS_PER_STEP} effects"));
    }
    match (&action, rewritten) {
        (Action::Scpi(command), _) if command.declared().is_none() => {
            Ok(Step { action, effects: vec![Effect::opaque("it is not in the driver's command table")] })
        }
        _ if !action.is_change() => Ok(Step { action, effects: Vec::new() }),
        (Action::Scpi(_), Some(text)) => match table.parse_declared(&text) {
            Ok(command) => Ok(Step { action: Action::Scpi(command), effects }),
            Err(why) => Err(format!("it rewrote `{action}` as `{}`: {why}", excerpt(&text, 100))),
        },
        _ => Ok(Step { action, effects }),
    }
}
