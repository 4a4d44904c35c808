//! What one client may call.

use anyhow::{anyhow, ensure};
use labgate_model::text::{excerpt, hint};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::tool::{Need, Tool};
use crate::config::environment;
use crate::plugin::manifest::ToolKind;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rights {
    pub send_raw: bool,
    pub import: bool,
    pub read_only: bool,
    /// Whether it may have the service read a procedure from any file, as `labgate run` does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any_file: bool,
    /// Patterns for the names of the tools to offer. With none, all are.
    pub tools: Vec<String>,
}

impl Rights {
    pub fn from_env() -> anyhow::Result<Self> {
        Ok(Self { send_raw: environment::send_raw_is_on()?, import: environment::import_is_on()?, ..Self::default() })
    }

    /// Why a tool is neither listed nor callable.
    pub fn why_not(&self, tool: &Tool) -> Option<&'static str> {
        let is_chosen = self.tools.is_empty() || self.patterns().any(|(_, pattern)| pattern.matches(&tool.name));
        match tool.need {
            Need::Stop => None,
            Need::SendRaw if !self.send_raw => Some("the operator can set LABGATE_ENABLE_SEND_RAW=1 to allow raw SCPI"),
            Need::Import if !self.import => Some("the operator can set LABGATE_ALLOW_IMPORT_WRITE=1 to allow imports"),
            _ if self.read_only && tool.kind == ToolKind::Change => {
                Some("labgate was started with --read-only. emergency_stop still works")
            }
            _ => (!is_chosen).then_some("labgate was started with --tools, which leaves it out"),
        }
    }

    /// A pattern that fits no tool is misspelt, and would silently cost the agent that tool.
    pub fn check_patterns(&self, names: &[&str]) -> anyhow::Result<()> {
        ensure!(self.tools.is_empty() || self.patterns().count() > 0, "--tools names no tool");
        match self.patterns().find(|(_, pattern)| !names.iter().any(|name| pattern.matches(name))) {
            Some((idle, _)) => Err(anyhow!("--tools: no tool fits `{}`; {}", excerpt(idle, 60), hint(idle, names))),
            None => Ok(()),
        }
    }

    fn patterns(&self) -> impl Iterator<Item = (&str, WildMatch)> {
        let written = self.tools.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
        written.map(|written| (written, WildMatch::new_case_insensitive(written)))
    }
}
