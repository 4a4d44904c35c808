//! The supervisor, as the service sees it.

use std::sync::Arc;

use labgate_model::event::StopSummary;
use tokio::sync::{mpsc, oneshot, watch};

use super::context::Context;
use super::deadlines::Deadlines;
use super::rounds::{Board, Order, Rounds};
use super::snapshot::{SignalStatus, Snapshot};

pub struct Supervisor {
    orders: mpsc::UnboundedSender<Order>,
    board: watch::Receiver<Board>,
}

impl Supervisor {
    /// It does nothing until the second result is run.
    pub fn new(context: Context, deadlines: Arc<Deadlines>) -> (Self, impl Future<Output = ()>) {
        let (orders, inbox) = mpsc::unbounded_channel();
        let (posted, board) =
            watch::channel(Board { duty: Some("it is looking for live channels"), feeds: Vec::new() });
        (Self { orders, board }, async { Rounds::take_up(context, deadlines, posted).await.run(inbox).await })
    }

    /// Why the service must stay.
    pub fn duty(&self) -> Option<&'static str> {
        self.board.borrow().duty
    }

    pub fn signals(&self) -> Vec<SignalStatus> {
        Snapshot::of(self.board.borrow().feeds.iter(), Default::default()).statuses()
    }

    /// Ends once [`Self::duty`] takes account of all calls so far.
    pub async fn settled(&self) {
        let (done, settled) = oneshot::channel();
        let _ = self.orders.send(Order::Settle(done));
        let _ = settled.await;
    }

    /// For a service that ends for good: makes safe what is being watched.
    pub async fn end(&self) -> Vec<StopSummary> {
        let (done, ended) = oneshot::channel();
        let _ = self.orders.send(Order::End(done));
        ended.await.unwrap_or_default()
    }
}
