//! Reading the raw history of a variable.

use opcua::client::HistoryReadAction;
use opcua::types::{
    BinaryEncodable, DateTime, HistoryData, HistoryReadResult, HistoryReadValueId, ReadRawModifiedDetails, StatusCode,
    TimestampsToReturn,
};

use super::convert;
use super::link::Link;
use super::status::{is_unsupported, status_name};
use labgate_model::Failure;
use labgate_model::opcua::History;
use labgate_model::text::excerpt;

const VALUES_PER_PAGE: u32 = 1000;
/// The limits on one call. What lies beyond them is left for the next.
const MAX_VALUES: usize = 50_000;
const MAX_ELEMENTS: usize = 250_000;
const MAX_BYTES: usize = 8 << 20;
const MAX_PAGES: usize = 1000;

impl Link {
    /// The values from `start` to `end`, oldest first.
    pub async fn history(&mut self, node: &str, start: &str, end: &str) -> Result<History, Failure> {
        let details = ReadRawModifiedDetails {
            is_read_modified: false,
            start_time: time(start)?,
            end_time: time(end)?,
            num_values_per_node: VALUES_PER_PAGE,
            return_bounds: false,
        };
        // A server takes this as a wish for the newest value first.
        if details.start_time > details.end_time {
            return Err(Failure::new("the history's start is after its end. Swap them"));
        }
        let mut wanted = HistoryReadValueId { node_id: convert::node_id(node)?, ..Default::default() };
        let (mut values, mut bytes, mut elements) = (Vec::new(), 0, 0);
        'pages: for _ in 0..MAX_PAGES {
            let page = self.history_page(&details, &wanted, false).await?;
            if page.status_code.is_bad() && page.status_code != StatusCode::BadNoData {
                return Err(no_history(page.status_code));
            }
            wanted.continuation_point = page.continuation_point;
            let encoding = self.session.encoding_context().read();
            let data = page.history_data.inner_as::<HistoryData>().and_then(|data| data.data_values.as_ref());
            for value in data.into_iter().flatten() {
                let converted = convert::data_value(value, &encoding.context());
                bytes += value.byte_len(&encoding.context());
                elements += converted.value.elements.len();
                if values.len() == MAX_VALUES || bytes > MAX_BYTES || elements > MAX_ELEMENTS {
                    break 'pages;
                }
                values.push(converted);
            }
            if wanted.continuation_point.is_null_or_empty() {
                return Ok(History { values, complete: true });
            }
        }
        // A session has only a few continuation points.
        if !wanted.continuation_point.is_null_or_empty() {
            let _ = self.history_page(&details, &wanted, true).await;
        }
        Ok(History { values, complete: false })
    }

    async fn history_page(
        &mut self,
        details: &ReadRawModifiedDetails,
        wanted: &HistoryReadValueId,
        release: bool,
    ) -> Result<HistoryReadResult, Failure> {
        let (session, action) = (self.session.clone(), HistoryReadAction::ReadRawModifiedDetails(details.clone()));
        let request = session.history_read(action, TimestampsToReturn::Source, release, std::slice::from_ref(wanted));
        let page = self.exchange(request).await.map_err(|status| self.fault("a history read", status))?.pop();
        page.ok_or_else(|| Failure::new("the server answered a history read with no result. Report this to its vendor"))
    }
}

fn time(text: &str) -> Result<DateTime, Failure> {
    DateTime::parse_from_rfc3339(text)
        .map_err(|_| Failure::new(format!("`{}` is not a time such as 2026-08-26T10:00:00Z", excerpt(text, 60))))
}

fn no_history(status: StatusCode) -> Failure {
    let name = status_name(status);
    Failure::new(if is_unsupported(status) || status == StatusCode::BadNotReadable {
        format!("the server keeps no history of this value ({name}). Read its present value instead")
    } else {
        format!("the server answered a history read with {name}. Try a shorter span, or see its log")
    })
}
