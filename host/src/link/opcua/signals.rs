//! The values that are watched. A subscription says when one has changed, and only then is it read. It is read twice a
//! second all the same, which shows that the server is alive and covers a subscription that has gone quiet.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use labgate_model::Failure;
use labgate_model::opcua::DataValue;
use opcua::client::{MonitoredItem, OnSubscriptionNotification, Session};
use opcua::types::{
    self as ua, AttributeId, MonitoredItemCreateRequest, MonitoringMode, MonitoringParameters, NodeId,
    StatusChangeNotification, TimestampsToReturn,
};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::convert;
use super::request::attribute;

const CHECK: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_millis(20);
/// In intervals.
const KEEP_ALIVE: u32 = 250;
const LIFETIME: u32 = 3000;
/// A subscription that nothing has asked of for this long is deleted.
const UNUSED: Duration = Duration::from_secs(5);

/// For each node that the subscription has told of, whether it has done so since that was last read.
type News = Arc<Mutex<HashMap<NodeId, bool>>>;

#[derive(Default)]
pub(super) struct Signals {
    last_read: HashMap<NodeId, (Instant, DataValue)>,
    news: News,
    subscriber: Option<(mpsc::Sender<Vec<NodeId>>, AbortOnDropHandle<()>)>,
}

impl Signals {
    /// None for what is no plain value.
    pub fn nodes(attributes: &[(String, u32)]) -> Result<Option<Vec<NodeId>>, Failure> {
        let are_values = attributes.iter().all(|(_, id)| *id == AttributeId::Value as u32);
        are_values.then(|| attributes.iter().map(|(node, _)| convert::node_id(node)).collect()).transpose()
    }

    /// Their values, unless they must be read.
    pub fn unchanged(&mut self, session: &Arc<Session>, nodes: &[NodeId], since: Instant) -> Option<Vec<DataValue>> {
        let mut news = crate::lock(&self.news);
        let value = |node| {
            let (time, value) = self.last_read.get(node)?;
            (news.get(node) == Some(&false) && *time > since && time.elapsed() < CHECK).then(|| value.clone())
        };
        let values: Option<Vec<DataValue>> = nodes.iter().map(value).collect();
        if values.is_none() {
            for node in nodes {
                news.entry(node.clone()).and_modify(|is_news| *is_news = false);
                self.last_read.remove(node);
            }
            self.subscriber.take_if(|(_, task)| task.is_finished());
            let (asks, _) = self.subscriber.get_or_insert_with(|| {
                let (asks, asked) = mpsc::channel(1024);
                (asks, AbortOnDropHandle::new(tokio::spawn(subscribe(session.clone(), self.news.clone(), asked))))
            });
            let _ = asks.try_send(nodes.to_vec());
        }
        values
    }

    pub fn keep(&mut self, nodes: Vec<NodeId>, values: &[DataValue], asked: Instant) {
        self.last_read.extend(nodes.into_iter().zip(values.iter().map(|value| (asked, value.clone()))));
    }
}

/// In the background, so that a server that refuses or stalls is just read each time.
async fn subscribe(session: Arc<Session>, news: News, mut asked: mpsc::Receiver<Vec<NodeId>>) {
    let listener = Listener(news.clone());
    let subscription = session.create_subscription(INTERVAL, LIFETIME, KEEP_ALIVE, 0, 0, true, listener).await.ok();
    let mut known = HashSet::new();
    while let Ok(Some(mut nodes)) = tokio::time::timeout(UNUSED, asked.recv()).await {
        nodes.retain(|node| known.insert(node.clone()));
        if let Some(subscription) = subscription.filter(|_| !nodes.is_empty()) {
            let items = nodes.iter().map(item).collect();
            let _ = session.create_monitored_items(subscription, TimestampsToReturn::Neither, items).await;
        }
    }
    if let Some(subscription) = subscription {
        let _ = session.delete_subscription(subscription).await;
    }
    crate::lock(&news).clear();
}

fn item(node: &NodeId) -> MonitoredItemCreateRequest {
    let sampling_interval = INTERVAL.as_millis() as f64;
    MonitoredItemCreateRequest {
        item_to_monitor: attribute(node, AttributeId::Value),
        monitoring_mode: MonitoringMode::Reporting,
        requested_parameters: MonitoringParameters {
            sampling_interval,
            queue_size: 1,
            discard_oldest: true,
            ..Default::default()
        },
    }
}

struct Listener(News);

impl OnSubscriptionNotification for Listener {
    fn on_subscription_status_change(&mut self, _: StatusChangeNotification) {
        crate::lock(&self.0).clear();
    }

    fn on_data_value(&mut self, _: ua::DataValue, item: &MonitoredItem) {
        crate::lock(&self.0).insert(item.item_to_monitor().node_id.clone(), true);
    }
}
