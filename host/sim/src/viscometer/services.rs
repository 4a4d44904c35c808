//! The OPC UA services. The library's in-memory manager answers reads. Writes and calls are handled here, because
//! that manager drops a bad call unseen, and the journal must hold those too.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::bail;
use async_trait::async_trait;
use opcua::nodes::{DefaultTypeTree, Event};
use opcua::server::address_space::AddressSpace;
use opcua::server::diagnostics::NamespaceMetadata;
use opcua::server::node_manager::memory::{InMemoryNodeManager, InMemoryNodeManagerBuilder, InMemoryNodeManagerImpl};
use opcua::server::node_manager::{
    BrowseNode, BrowsePathItem, ExternalReferenceRequest, HistoryNode, MethodCall, NodeManager, NodeManagerBuilder,
    ReadNode, RequestContext, ServerContext, WriteNode,
};
use opcua::server::{CreateMonitoredItem, SubscriptionCache};
use opcua::types::{AttributeId, NodeId, ObjectId, ReadRawModifiedDetails, StatusCode, TimestampsToReturn, Variant};

use super::machine::Machine;
use super::tree::{Tree, path};
use super::{lads, model};
use crate::fault::{Fault, Kind};
use crate::lock;
use crate::simulator::{Controls, Report};

pub struct Services {
    memory: Arc<InMemoryNodeManager<Namespaces>>,
    machine: Arc<Mutex<Machine>>,
    subscriptions: Arc<SubscriptionCache>,
}

struct Namespaces(Vec<NamespaceMetadata>);

impl Namespaces {
    fn fill(context: ServerContext, space: &mut AddressSpace, serial: &str) -> Self {
        let namespaces = (lads::DI..).zip(lads::NAMESPACES).map(|(namespace_index, uri)| {
            assert_eq!(context.type_tree.write().namespaces_mut().add_namespace(uri), namespace_index);
            space.add_namespace(uri, namespace_index);
            NamespaceMetadata { namespace_uri: uri.to_owned(), namespace_index, ..Default::default() }
        });
        let namespaces = Self(namespaces.collect());
        lads::add_types(space);
        model::add_device(&mut Tree::new(space), serial);
        namespaces
    }
}

#[async_trait]
impl InMemoryNodeManagerImpl for Namespaces {
    async fn init(&self, _: &mut AddressSpace, _: ServerContext) {}

    fn name(&self) -> &str {
        "viscometer"
    }

    fn namespaces(&self) -> Vec<NamespaceMetadata> {
        self.0.clone()
    }
}

impl Services {
    pub fn new(context: ServerContext, machine: Arc<Mutex<Machine>>, serial: String) -> Self {
        let subscriptions = context.subscriptions.clone();
        let fill = move |context: ServerContext, space: &mut AddressSpace| Namespaces::fill(context, space, &serial);
        let memory = Box::new(InMemoryNodeManagerBuilder::new(fill)).build(context);
        let memory = memory.into_any_arc().downcast().expect("the builder makes this type");
        let services = Self { memory, machine, subscriptions };
        services.operate(|_, _| ());
        services
    }

    /// Acts on the machine as it is now, and shows the outcome to clients in one piece.
    pub fn operate<T>(&self, act: impl FnOnce(&mut Machine, &mut Tree) -> T) -> T {
        let mut machine = lock(&self.machine);
        let mut space = self.memory.address_space().write();
        let mut tree = Tree::new(&mut space);
        machine.advance(&mut tree);
        let outcome = act(&mut machine, &mut tree);
        machine.show(&mut tree);
        let changed = tree.changed;
        drop(space);
        self.subscriptions
            .notify_data_change(changed.iter().map(|(id, value)| (value.clone(), id, AttributeId::Value)));
        let (events, server) = (std::mem::take(&mut machine.records.events), NodeId::from(ObjectId::Server));
        self.subscriptions.notify_events(events.iter().map(|event| (event as &dyn Event, &server)));
        outcome
    }

    /// Journals a write or call, carries it out, and lets the armed faults have their way.
    async fn receive<T>(
        &self,
        message: &str,
        act: impl FnOnce(&mut Machine, &mut Tree) -> Result<T, StatusCode>,
    ) -> Result<T, StatusCode> {
        let (outcome, faults) = self.operate(|machine, tree| {
            machine.journal.record(message, true);
            let rejected = machine.faults.on_message(message).contains(&Kind::Reject {});
            (
                if rejected { Err(StatusCode::BadRequestNotAllowed) } else { act(machine, tree) },
                machine.faults.on_reply(),
            )
        });
        for fault in faults {
            match fault {
                Kind::Delay { ms } => tokio::time::sleep(Duration::from_millis(ms)).await,
                Kind::Silence {} => std::future::pending().await,
                _ => {}
            }
        }
        outcome
    }
}

/// A value for the journal. The state of a report has the structures of each accepted run in full.
fn brief(value: &Variant) -> String {
    match value {
        Variant::String(text) => format!("{:?}", text.as_ref()),
        Variant::Double(number) => number.to_string(),
        Variant::Array(array) => format!("[{} items]", array.values.len()),
        other => format!("{other:?}"),
    }
}

#[async_trait]
impl NodeManager for Services {
    async fn write(&self, _: &RequestContext, writes: &mut [&mut WriteNode]) -> Result<(), StatusCode> {
        for write in writes {
            let request = write.value();
            let (path, value) = (path(&request.node_id), request.value.value.clone().unwrap_or_default());
            let act = |machine: &mut Machine, tree: &mut Tree| match request.attribute_id {
                _ if !tree.space.node_exists(&request.node_id) => Err(StatusCode::BadNodeIdUnknown),
                AttributeId::Value => machine.write(&path, &value),
                _ => Err(StatusCode::BadNotWritable),
            };
            let outcome = self.receive(&format!("write {path} = {}", brief(&value)), act).await;
            write.set_status(outcome.err().unwrap_or(StatusCode::Good));
        }
        Ok(())
    }

    async fn call(&self, context: &RequestContext, calls: &mut [&mut MethodCall]) -> Result<(), StatusCode> {
        for call in calls {
            let (object, method, arguments) = (path(call.object_id()), path(call.method_id()), call.arguments());
            let message = format!("call {method}({})", arguments.iter().map(brief).collect::<Vec<_>>().join(", "));
            let user = &context.token.0;
            // Reading a file changes nothing, so it stays out of the journal.
            let read = lock(&self.machine).records.call(&object, &method, arguments);
            let outcome = match read {
                Some(outcome) => outcome,
                None => {
                    self.receive(&message, |machine, tree| machine.call(tree, &object, &method, arguments, user)).await
                }
            };
            call.set_status(outcome.as_ref().err().copied().unwrap_or(StatusCode::Good));
            call.set_outputs(outcome.unwrap_or_default());
        }
        Ok(())
    }

    async fn history_read_raw_modified(
        &self,
        _: &RequestContext,
        details: &ReadRawModifiedDetails,
        nodes: &mut [&mut HistoryNode],
        _: TimestampsToReturn,
    ) -> Result<(), StatusCode> {
        self.operate(|machine, _| nodes.iter_mut().for_each(|node| machine.records.read_history(details, node)));
        Ok(())
    }

    fn owns_node(&self, id: &NodeId) -> bool {
        self.memory.owns_node(id)
    }

    fn name(&self) -> &str {
        self.memory.name()
    }

    fn namespaces_for_user(&self, context: &RequestContext) -> Vec<NamespaceMetadata> {
        self.memory.namespaces_for_user(context)
    }

    async fn init(&self, types: &mut DefaultTypeTree, context: ServerContext) {
        self.memory.init(types, context).await;
    }

    async fn resolve_external_references(&self, context: &RequestContext, items: &mut [&mut ExternalReferenceRequest]) {
        self.memory.resolve_external_references(context, items).await;
    }

    async fn read(
        &self,
        context: &RequestContext,
        max_age: f64,
        timestamps: TimestampsToReturn,
        nodes: &mut [&mut ReadNode],
    ) -> Result<(), StatusCode> {
        self.memory.read(context, max_age, timestamps, nodes).await
    }

    async fn browse(&self, context: &RequestContext, nodes: &mut [BrowseNode]) -> Result<(), StatusCode> {
        self.memory.browse(context, nodes).await
    }

    async fn translate_browse_paths_to_node_ids(
        &self,
        context: &RequestContext,
        paths: &mut [&mut BrowsePathItem],
    ) -> Result<(), StatusCode> {
        self.memory.translate_browse_paths_to_node_ids(context, paths).await
    }

    async fn create_monitored_items(
        &self,
        context: &RequestContext,
        items: &mut [&mut CreateMonitoredItem],
    ) -> Result<(), StatusCode> {
        self.memory.create_monitored_items(context, items).await
    }
}

impl Controls for Services {
    fn report(&self) -> Report {
        self.operate(|machine, _| Report { journal: machine.journal.clone(), state: machine.state() })
    }

    fn panel(&self, text: &str) -> anyhow::Result<()> {
        self.operate(|machine, _| machine.panel(text))
    }

    fn fault(&self, fault: Fault) -> anyhow::Result<()> {
        if !matches!(fault.kind, Kind::Delay { .. } | Kind::Silence {} | Kind::Reject {} | Kind::Clear {}) {
            bail!("the viscometer's faults are delay, silence, reject and clear");
        }
        lock(&self.machine).faults.arm(fault);
        Ok(())
    }
}
