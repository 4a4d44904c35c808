//! The newest events of the Server object, from one subscription that lasts as long as the session.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use opcua::client::{MonitoredItem, OnSubscriptionNotification, Session};
use opcua::types::{
    AttributeId, ContentFilter, EventFilter, ExtensionObject, MonitoredItemCreateRequest, MonitoringMode,
    MonitoringParameters, NumericRange, ObjectId, ObjectTypeId, SimpleAttributeOperand, StatusChangeNotification,
    StatusCode, TimestampsToReturn, Variant,
};
use tokio_util::task::AbortOnDropHandle;

use super::request::attribute;
use super::status::status_name;
use labgate_model::Failure;
use labgate_model::opcua::{Event, EventLog};
use labgate_model::text::excerpt;

const KEPT: usize = 1000;
/// With the default of 1, a server drops most of a burst.
const SERVER_QUEUE: u32 = 1000;
const INTERVAL: Duration = Duration::from_millis(200);
/// In intervals. An idle Publish request is answered after 10 s, well within the stack's separate 60 s limit for those.
const KEEP_ALIVE: u32 = 50;
const LIFETIME: u32 = 600;
const FIELDS: [&str; 6] = ["EventType", "Time", "Severity", "SourceNode", "SourceName", "Message"];
/// Servers send one for every node that they add, which would crowd out the rest.
const MODEL_CHANGES: [ObjectTypeId; 3] = [
    ObjectTypeId::BaseModelChangeEventType,
    ObjectTypeId::GeneralModelChangeEventType,
    ObjectTypeId::SemanticChangeEventType,
];

pub(super) struct Events {
    ring: Arc<Mutex<Ring>>,
    subscribing: Option<AbortOnDropHandle<()>>,
}

struct Ring {
    /// With the time at which each came.
    events: VecDeque<(Timestamp, Event)>,
    /// From when on none is missing, or why there is no subscription.
    since: Result<Timestamp, StatusCode>,
}

impl Events {
    /// Subscribes in the background, so that a server that refuses or stalls holds up nothing else.
    pub fn watch(session: Arc<Session>) -> Self {
        let ring = Arc::new(Mutex::new(Ring { events: VecDeque::new(), since: Err(StatusCode::BadTimeout) }));
        let filled = ring.clone();
        let subscribing = tokio::spawn(async move {
            let subscribed = subscribe(&session, Listener(filled.clone())).await;
            crate::lock(&filled).since = subscribed.map(|()| Timestamp::now());
        });
        Self { ring, subscribing: Some(AbortOnDropHandle::new(subscribing)) }
    }

    pub async fn recent(&mut self) -> Result<EventLog, Failure> {
        if let Some(subscribing) = &mut self.subscribing {
            let _ = subscribing.await;
            self.subscribing = None;
        }
        let ring = crate::lock(&self.ring);
        let since = ring.since.map_err(|status| {
            Failure::new(format!(
                "the server sends no events: the subscription failed with {}. Everything else works without them, and \
                 the next connection tries again",
                status_name(status)
            ))
        })?;
        Ok(EventLog { since: format!("{since:.3}"), events: ring.events.iter().map(|(_, it)| it.clone()).collect() })
    }
}

async fn subscribe(session: &Session, listener: Listener) -> Result<(), StatusCode> {
    let subscription = session.create_subscription(INTERVAL, LIFETIME, KEEP_ALIVE, 0, 0, true, listener).await;
    let subscription = subscription.map_err(|error| error.status())?;
    let select =
        |name| SimpleAttributeOperand::new(ObjectTypeId::BaseEventType, name, AttributeId::Value, NumericRange::None);
    let filter =
        EventFilter { select_clauses: Some(FIELDS.map(select).into()), where_clause: ContentFilter::default() };
    let item = MonitoredItemCreateRequest {
        item_to_monitor: attribute(&ObjectId::Server.into(), AttributeId::EventNotifier),
        monitoring_mode: MonitoringMode::Reporting,
        requested_parameters: MonitoringParameters {
            filter: ExtensionObject::new(filter),
            queue_size: SERVER_QUEUE,
            discard_oldest: true,
            ..Default::default()
        },
    };
    let status = match session.create_monitored_items(subscription, TimestampsToReturn::Neither, vec![item]).await {
        Ok(created) => created.first().map_or(StatusCode::BadUnknownResponse, |item| item.result.status_code),
        Err(error) => error.status(),
    };
    if status.is_bad() {
        let _ = session.delete_subscription(subscription).await;
        return Err(status);
    }
    Ok(())
}

struct Listener(Arc<Mutex<Ring>>);

impl OnSubscriptionNotification for Listener {
    fn on_subscription_status_change(&mut self, notification: StatusChangeNotification) {
        crate::lock(&self.0).since = Err(notification.status);
    }

    fn on_event(&mut self, fields: Option<Vec<Variant>>, _: &MonitoredItem) {
        let Some([kind, time, severity, source, source_name, message]) = fields.as_deref() else { return };
        let is = |wanted: ObjectTypeId| matches!(kind, Variant::NodeId(kind) if **kind == wanted);
        if MODEL_CHANGES.into_iter().any(is) {
            return;
        }
        let event = Event {
            event_type: text(kind, 200),
            time: match time {
                Variant::DateTime(time) if super::convert::is_set(time) => Some(time.to_rfc3339()),
                _ => None,
            },
            severity: severity.clone().try_cast_to().unwrap_or_default(),
            source: text(source, 500),
            source_name: text(source_name, 200),
            message: text(message, 1000),
        };
        let mut ring = crate::lock(&self.0);
        let now = Timestamp::now();
        ring.events.push_back((now, event));
        let evicted = if ring.events.len() > KEPT { ring.events.pop_front().map(|(came, _)| came) } else { None };
        if let Some(gap) = is(ObjectTypeId::EventQueueOverflowEventType).then_some(now).or(evicted) {
            ring.since = ring.since.map(|since| since.max(gap));
        }
    }
}

/// Real servers send a plain string where the standard has localized text.
fn text(field: &Variant, most: usize) -> String {
    match field {
        Variant::String(text) => excerpt(text.as_ref(), most),
        Variant::LocalizedText(text) => excerpt(text.text.as_ref(), most),
        Variant::NodeId(node) => excerpt(&node.to_string(), most),
        _ => String::new(),
    }
}
