//! The trips that a client's agent has not heard of. Many clients drop notifications, so the next result tells it.

use std::sync::Mutex;

use serde_json::json;
use tokio::sync::broadcast::{Receiver, error::TryRecvError};

use super::protocol::Answer;
use super::shared::Service;
use crate::records::{News, Topic};

const MAX_TOLD: usize = 10;

pub struct Untold(Mutex<(Vec<News>, Receiver<News>)>);

impl Untold {
    /// It starts with those that are still in force.
    pub fn new(service: &Service) -> Self {
        let news = service.lab.records.news.subscribe();
        let latch = &service.lab.latch;
        let bench = service.reloader.view().bench;
        let in_force = bench.instruments.values().filter_map(|it| {
            let news = News::of_trip(&it.alias, &latch.cause(&it.endpoint)?);
            Some(News { time: latch.since(Some(&it.endpoint)).unwrap_or(news.time), ..news })
        });
        Self(Mutex::new((in_force.collect(), news)))
    }

    pub fn add_to(&self, answer: &mut Answer) {
        let keys = match answer {
            Answer::Done { result, .. } => result,
            Answer::Failed { failure, .. } => &mut failure.detail,
            _ => return,
        };
        let (untold, news) = &mut *crate::lock(&self.0);
        loop {
            match news.try_recv() {
                Ok(news) => untold.extend((news.event == Topic::Trip).then_some(news)),
                Err(TryRecvError::Lagged(_)) => {}
                Err(_) => break,
            }
        }
        if !untold.is_empty() {
            keys.insert("trips".into(), untold.drain(..untold.len().min(MAX_TOLD)).map(|trip| json!(trip)).collect());
        }
    }
}
