//! Questions that wait for a person, and the approvals that answer them. Each is a file in `approvals/`.
//!
//! An approval is for one digest, has a time limit, and is spent by deleting its file, which only one call can do.

use std::fmt::{self, Write};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use labgate_model::event::{Event, Phase, RecordedStep};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use labgate_model::text::{printable, unbroken, unpadded};
use labgate_model::{Approval, Identity, Via};

use crate::config::AskPolicy;
use crate::records::{OS_USER, RecordWriter};

/// How long a question can be answered.
const QUESTION_LIFE: SignedDuration = SignedDuration::from_mins(30);
const MAX_QUESTIONS: usize = 100;

/// A plan that needs approval, with all that the person is shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    pub id: String,
    pub digest: String,
    /// Whether `labgate approve` can answer it too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_posted: bool,
    pub asked: Timestamp,
    pub initiator: String,
    pub alias: String,
    pub address: String,
    pub identity: Identity,
    pub description: Option<String>,
    pub operation: String,
    pub params: Value,
    pub steps: Vec<String>,
    /// What the channels that the steps change are set to.
    pub setpoints: Vec<String>,
    pub reasons: Vec<String>,
}

impl Question {
    pub fn is_open(&self) -> bool {
        is_within(self.asked, QUESTION_LIFE)
    }
}

/// Whatever the agent wrote can neither start a line nor fill one with blanks, so at no width does it pass for a step
/// or a reason.
impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Identity { vendor, model, serial, .. } = &self.identity;
        let mut which = format!("{} ({vendor} {model}, serial {serial}) at {}", self.alias, self.address);
        self.description.iter().try_for_each(|description| write!(which, ": {description}"))?;
        writeln!(f, "Instrument: {}", printable(&which))?;
        let params = unbroken(&self.params.to_string());
        write!(f, "Asked by \"{}\": {} {params}", unbroken(&self.initiator), printable(&self.operation))?;
        for (title, lines) in [("Steps", &self.steps), ("It holds now", &self.setpoints), ("Reason", &self.reasons)] {
            if !lines.is_empty() {
                write!(f, "\n{title}:")?;
            }
            lines.iter().try_for_each(|line| write!(f, "\n  {}", unpadded(line)))?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Approvals {
    dir: PathBuf,
}

impl Approvals {
    pub fn new(home: &Path) -> Self {
        Self { dir: home.join("approvals") }
    }

    /// Leaves a question for `labgate approve`.
    pub fn post(&self, question: &Question) -> io::Result<()> {
        if self.questions()?.iter().filter(|other| other.id != question.id).count() >= MAX_QUESTIONS {
            return Err(io::Error::other(format!("{MAX_QUESTIONS} questions are waiting already")));
        }
        self.write(&question.id, "question", question)
    }

    /// Those that can still be answered, oldest first. The others are deleted.
    pub fn questions(&self) -> io::Result<Vec<Question>> {
        let mut open = Vec::new();
        for entry in if self.dir.try_exists()? { Some(self.dir.read_dir()?) } else { None }.into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "question") {
                match read(&path).filter(Question::is_open) {
                    Some(question) => open.push(question),
                    None => _ = fs::remove_file(path),
                }
            }
        }
        open.sort_by_key(|question: &Question| question.asked);
        Ok(open)
    }

    /// Records a person's answer and, if it is yes, lets the plan pass once.
    pub async fn answer(&self, writer: &RecordWriter, question: &Question, via: Via, yes: bool) -> io::Result<()> {
        if !question.is_open() {
            return Err(io::Error::other("the question has expired; the call must be made again"));
        }
        // A question that went both ways gets one yes at most, and a no from either side counts.
        let is_first = self.withdraw(question).is_ok() || (via == Via::Elicitation && !question.is_posted);
        if !yes {
            let _ = self.spend(&question.id);
        } else if !is_first {
            return Err(io::Error::other("it has been answered already; if that was a yes, make the same call again"));
        }
        let by = match via {
            Via::Terminal => OS_USER.clone(),
            Via::Elicitation => format!("the user of {}", writer.initiator),
        };
        let approval =
            Approval { id: question.id.clone(), digest: question.digest.clone(), by, via, time: Timestamp::now() };
        let step = |text: &String| RecordedStep { text: text.clone(), ..RecordedStep::default() };
        let event = Event {
            alias: Some(question.alias.clone()),
            address: Some(question.address.clone()),
            identity: Some(question.identity.clone()),
            simulated: question.identity.is_simulated(),
            params: question.params.clone(),
            job_id: question.params["job_id"].as_str().map(Into::into),
            steps: Some(question.steps.iter().map(step).collect()),
            reasons: question.reasons.clone(),
            approval: Some(approval.clone()),
            ..writer.event(&question.operation)
        };
        writer.record(if yes { Phase::Approved } else { Phase::Declined }, event).await.map_err(io::Error::other)?;
        if yes { self.grant(&approval) } else { Ok(()) }
    }

    /// Takes a question away. Only one of those who try can do so.
    fn withdraw(&self, question: &Question) -> io::Result<()> {
        fs::remove_file(self.path(&question.id, "question"))
    }

    fn grant(&self, approval: &Approval) -> io::Result<()> {
        self.write(&approval.id, "approval", approval)
    }

    /// The approval for this very question, if it was given in time and in a way that the operator accepts.
    pub fn find(&self, question: &Question, policy: &AskPolicy) -> Option<Approval> {
        read(&self.path(&question.id, "approval")).filter(|approval: &Approval| {
            approval.digest == question.digest
                && policy.via.contains(&approval.via)
                && is_within(approval.time, SignedDuration::from_secs_f64(policy.valid_s))
        })
    }

    /// Fails if it has been spent. Synced, so that a power cut cannot bring it back.
    pub fn spend(&self, id: &str) -> io::Result<()> {
        fs::remove_file(self.path(id, "approval"))?;
        if cfg!(unix) { fs::File::open(&self.dir)?.sync_all() } else { Ok(()) }
    }

    fn path(&self, id: &str, kind: &str) -> PathBuf {
        self.dir.join(format!("{id}.{kind}"))
    }

    fn write(&self, id: &str, kind: &str, content: &impl Serialize) -> io::Result<()> {
        crate::replace_file(&self.path(id, kind), &serde_json::to_vec(content)?)
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// A time in the future means that the clock was set back, and then its age is not known.
fn is_within(time: Timestamp, life: SignedDuration) -> bool {
    (SignedDuration::ZERO..=life).contains(&Timestamp::now().duration_since(time))
}
