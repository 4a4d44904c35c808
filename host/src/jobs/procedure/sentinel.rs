//! Looking at the outputs of a procedure's instruments, which may go off by themselves while it waits.

use std::sync::Arc;
use std::time::Duration;

use labgate_model::Failure;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, timeout};

use super::sampler::Input;
use crate::jobs::outputs::{Findings, Outputs};
use crate::pipeline::Call;

const TICK: Duration = Duration::from_secs(1);

/// Until nobody listens. It is apart from the looks, which an instrument can hold up.
pub async fn tick(to: mpsc::Sender<Input>) {
    while timeout(TICK, to.closed()).await.is_err() {
        let _ = to.send(Input::Tick).await;
    }
}

/// Until nobody listens.
pub async fn run(call: Arc<Call>, outputs: Arc<Mutex<Outputs>>, to: mpsc::Sender<Input>) {
    let mut lost_since = None;
    while timeout(TICK, to.closed()).await.is_err() {
        let asked = Instant::now();
        let lost = look(&call, &outputs, &to).await;
        lost_since = lost.as_ref().map(|_| lost_since.unwrap_or(asked));
        if let Some(why) =
            lost.filter(|_| lost_since.is_some_and(|since| since.elapsed() > call.bench().config.timing.stale))
        {
            let _ = to.send(Input::Fault(Failure::new(why))).await;
        }
    }
}

/// Tells of what has gone off by itself. Gives why an instrument has not answered.
pub async fn look(call: &Call, outputs: &Mutex<Outputs>, to: &mpsc::Sender<Input>) -> Option<String> {
    // Held until it has told, so that whoever looks next cannot miss what this look has found.
    let mut outputs = outputs.lock().await;
    outputs.try_again();
    let Findings { mut outages, lost } = outputs.check(call).await;
    outages.retain(|outage| outage.is_fault());
    if !outages.is_empty() {
        let _ = to.send(Input::Outages(outages)).await;
    }
    lost.into_iter().next()
}
