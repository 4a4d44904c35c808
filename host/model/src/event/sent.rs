//! A step that has had its turn on the link.

use super::parts::RecordedStep;
use crate::text::excerpt;
use crate::{StepOutcome, StepStatus};

impl RecordedStep {
    pub fn sent(text: String, StepOutcome { status, message, reply, outputs }: StepOutcome) -> Self {
        let time = Some(jiff::Timestamp::now());
        Self { text, status: Some(status), time, message, reply, outputs, ..Self::default() }
    }

    pub fn status(&self) -> StepStatus {
        self.status.unwrap_or(StepStatus::Unknown)
    }

    pub fn is_done(&self) -> bool {
        self.status() == StepStatus::Done
    }

    pub fn outcome(&self) -> StepOutcome {
        let plain = StepOutcome::new(self.status(), &self.message);
        StepOutcome { reply: self.reply.clone(), outputs: self.outputs.clone(), ..plain }
    }

    /// Why it is not done.
    pub fn failure(&self) -> String {
        let text = excerpt(&self.text, 300);
        let why = &self.message;
        match self.status() {
            StepStatus::Unknown => format!(
                "it is unknown whether `{text}` took effect: {why}. It will not be sent again; read the state before \
                 going on"
            ),
            StepStatus::NotSent => format!("`{text}` was not sent: {why}"),
            _ => format!("the instrument rejected `{text}`: {why}"),
        }
    }
}
