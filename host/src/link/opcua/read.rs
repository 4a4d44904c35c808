//! Browsing and reading, in requests that fit the server's limits.

use std::collections::VecDeque;

use opcua::types::{
    self as ua, AttributeId, BinaryEncodable, BrowseDescription, BrowseResult, ReadValueId, ReferenceDescription,
    StatusCode, TimestampsToReturn, VariableId,
};

use super::convert;
use super::link::Link;
use super::request::{attribute, references};
use super::status::status_name;
use labgate_model::Failure;
use labgate_model::opcua::{DataValue, Reference};

/// The limits on one browse or read, however many requests it takes.
const MAX_NODES: usize = 50_000;
const MAX_BYTES: usize = 16 << 20;
const MAX_CONTINUATIONS: usize = 2000;

impl Link {
    /// For each node, its references of one type and that type's subtypes. A node that does not exist has none.
    pub async fn browse(
        &mut self,
        nodes: &[String],
        reference_type: &str,
        forward: bool,
    ) -> Result<Vec<Vec<Reference>>, Failure> {
        let reference_type = convert::node_id(reference_type)?;
        let wanted = nodes.iter().map(|node| Ok(references(&convert::node_id(node)?, reference_type.clone(), forward)));
        let found = self.browse_nodes(&wanted.collect::<Result<Vec<_>, Failure>>()?).await?;
        Ok(found.iter().map(|references| references.iter().map(convert::reference).collect()).collect())
    }

    /// One value for each pair of a node and an attribute id.
    pub async fn read(&mut self, attributes: &[(String, u32)]) -> Result<Vec<DataValue>, Failure> {
        let wanted = attributes.iter().map(|(node, attribute_id)| {
            Ok(ReadValueId { attribute_id: *attribute_id, ..convert::node_id(node)?.into() })
        });
        let values = self.read_nodes(&wanted.collect::<Result<Vec<_>, Failure>>()?).await?;
        let encoding = self.session.encoding_context().read();
        Ok(values.iter().map(|value| convert::data_value(value, &encoding.context())).collect())
    }

    pub(super) async fn read_capabilities(&mut self) -> Result<(), Failure> {
        let wanted = [
            VariableId::Server_NamespaceArray,
            VariableId::Server_ServerCapabilities_OperationLimits_MaxNodesPerRead,
            VariableId::Server_ServerCapabilities_OperationLimits_MaxNodesPerBrowse,
            VariableId::Server_ServerCapabilities_MaxArrayLength,
        ];
        let [namespaces, per_read, per_browse, per_array] =
            self.read_values(wanted.map(|id| attribute(&id.into(), AttributeId::Value))).await?;
        self.namespaces = namespaces.try_cast_to().map_err(|_| {
            Failure::new("the server's NamespaceArray cannot be read. Check that this user may read the Server object")
        })?;
        for (limit, stated) in [
            (&mut self.nodes_per_read, per_read),
            (&mut self.nodes_per_browse, per_browse),
            (&mut self.max_array_length, per_array),
        ] {
            if let Ok(stated @ 1..) = stated.try_cast_to::<u32>() {
                *limit = (*limit).min(stated as usize);
            }
        }
        Ok(())
    }

    /// The bare values; empty where the status is bad.
    pub(super) async fn read_values<const N: usize>(
        &mut self,
        wanted: [ReadValueId; N],
    ) -> Result<[ua::Variant; N], Failure> {
        let mut values = self.read_nodes(&wanted).await?.into_iter();
        Ok(std::array::from_fn(|_| {
            values.next().filter(|value| !value.status().is_bad()).and_then(|value| value.value).unwrap_or_default()
        }))
    }

    async fn read_nodes(&mut self, wanted: &[ReadValueId]) -> Result<Vec<ua::DataValue>, Failure> {
        let mut budget = Budget::new("a read", wanted.len())?;
        let mut values = Vec::with_capacity(wanted.len());
        while let Some(batch) = wanted[values.len()..].chunks(self.nodes_per_read).next() {
            match self.exchange(self.session.clone().read(batch, TimestampsToReturn::Both, 0.0)).await {
                // Some servers enforce a limit that they do not state.
                Err(StatusCode::BadTooManyOperations) if batch.len() > 1 => self.nodes_per_read = batch.len() / 2,
                reply => values.extend(budget.admit(self, reply, batch.len())?),
            }
        }
        Ok(values)
    }

    pub(super) async fn browse_one(&mut self, wanted: BrowseDescription) -> Result<Vec<ReferenceDescription>, Failure> {
        Ok(self.browse_nodes(&[wanted]).await?.pop().unwrap_or_default())
    }

    pub(super) async fn browse_nodes(
        &mut self,
        wanted: &[BrowseDescription],
    ) -> Result<Vec<Vec<ReferenceDescription>>, Failure> {
        let mut budget = Budget::new("a browse", wanted.len())?;
        let mut found = vec![Vec::new(); wanted.len()];
        let mut waiting: VecDeque<usize> = (0..wanted.len()).collect();
        let mut at_once = self.nodes_per_browse;
        while !waiting.is_empty() {
            let batch: Vec<usize> = waiting.iter().copied().take(at_once).collect();
            let request: Vec<_> = batch.iter().map(|&index| wanted[index].clone()).collect();
            let reply = self.exchange(self.session.clone().browse(&request, 0, None)).await;
            if matches!(reply, Err(StatusCode::BadTooManyOperations)) && batch.len() > 1 {
                at_once = batch.len() / 2;
                self.nodes_per_browse = at_once;
                continue;
            }
            waiting.drain(..batch.len());
            let pages = batch.iter().copied().zip(budget.admit(self, reply, batch.len())?).collect();
            let starved = self.follow(pages, &mut found, &mut budget).await?;
            if !starved.is_empty() {
                if batch.len() == 1 {
                    return Err(unbrowsable(StatusCode::BadNoContinuationPoints));
                }
                at_once = batch.len() / 2;
                waiting.extend(starved);
            }
        }
        Ok(found)
    }

    /// Follows every continuation point to its end, and returns the nodes for which the server had none to spare.
    async fn follow(
        &mut self,
        mut pages: Vec<(usize, BrowseResult)>,
        found: &mut [Vec<ReferenceDescription>],
        budget: &mut Budget,
    ) -> Result<Vec<usize>, Failure> {
        let mut starved = Vec::new();
        loop {
            let (mut unfinished, mut points) = (Vec::new(), Vec::new());
            for (index, page) in pages {
                match page.status_code {
                    StatusCode::BadNoContinuationPoints | StatusCode::BadContinuationPointInvalid => {
                        found[index].clear();
                        starved.push(index);
                    }
                    StatusCode::BadNodeIdUnknown | StatusCode::BadNodeIdInvalid | StatusCode::BadUserAccessDenied => {}
                    status if status.is_bad() => return Err(unbrowsable(status)),
                    _ => {
                        // The id of a node on another server would name a different node on this one.
                        let local = |reference: &ReferenceDescription| reference.node_id.server_index == 0;
                        found[index].extend(page.references.into_iter().flatten().filter(local));
                        if !page.continuation_point.is_null_or_empty() {
                            unfinished.push(index);
                            points.push(page.continuation_point);
                        }
                    }
                }
            }
            if points.is_empty() {
                return Ok(starved);
            }
            budget.continuations = budget.continuations.checked_sub(1).ok_or_else(|| budget.exceeded())?;
            let reply = self.exchange(self.session.clone().browse_next(false, &points)).await;
            pages = unfinished.into_iter().zip(budget.admit(self, reply, points.len())?).collect();
        }
    }
}

/// What is left of the limits on one browse or read.
struct Budget {
    what: &'static str,
    bytes: usize,
    continuations: usize,
}

impl Budget {
    fn new(what: &'static str, nodes: usize) -> Result<Self, Failure> {
        if nodes > MAX_NODES {
            return Err(Failure::new(format!(
                "{what} of {nodes} nodes is over the limit of {MAX_NODES}. Ask for fewer"
            )));
        }
        Ok(Self { what, bytes: MAX_BYTES, continuations: MAX_CONTINUATIONS })
    }

    /// The results of a reply, if there is one for each node and they fit in what is left.
    fn admit<T: BinaryEncodable>(
        &mut self,
        link: &mut Link,
        reply: Result<Vec<T>, StatusCode>,
        expected: usize,
    ) -> Result<Vec<T>, Failure> {
        let results = reply.map_err(|status| link.fault(self.what, status))?;
        if results.len() != expected {
            link.broken = true;
            return Err(Failure::new(format!(
                "the server answered {} of {expected} nodes with {} results. Report this to its vendor",
                self.what,
                results.len()
            )));
        }
        let encoding = link.session.encoding_context().read();
        let bytes = results.iter().map(|result| result.byte_len(&encoding.context())).sum();
        self.bytes = self.bytes.checked_sub(bytes).ok_or_else(|| self.exceeded())?;
        Ok(results)
    }

    fn exceeded(&self) -> Failure {
        Failure::new(format!(
            "the server's answer to {} is over the limit of {} MiB or {MAX_CONTINUATIONS} pages. Ask for less at once",
            self.what,
            MAX_BYTES >> 20
        ))
    }
}

fn unbrowsable(status: StatusCode) -> Failure {
    Failure::new(format!("the server answered a browse with {}. Try again, or see its log", status_name(status)))
}
