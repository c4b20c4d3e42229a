//! Has a model write a task's brief, and another call review it.

use super::miner::Miner;
use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::base::store::layout::TaskScope;
use crate::formats::trajectory::Outcome;
use crate::gateway::budget::Role;
use crate::mining::fairness::Fairness;
use crate::mining::prompts::{self, Material};
use crate::mining::reason::{Dropped, Reason};
use crate::runtime::{AgentRequest, Attempt, Job, JobKind, Urgency, Worker};

const DRAFTS: usize = 3;

impl Miner<'_> {
    /// A draft is checked by its text first, which is free.
    pub(super) async fn write_brief(
        &self,
        writer: &Worker,
        scope: &TaskScope,
        mut material: Material,
        fairness: &Fairness,
    ) -> Result<Result<String, Dropped>> {
        material.needed = fairness.needed.clone();
        for draft in 1..=DRAFTS {
            let reply =
                self.ask(writer, scope, &format!("brief{draft}"), &material.for_writer()?).await?;
            if let Some(why) = prompts::refusal_in(&reply) {
                return Ok(Err(Reason::UnfairBrief.because(why)));
            }
            material.brief = prompts::brief_in(&reply);
            material.problems = fairness.problems(&material.brief);
            material.problems.extend(material.brief.is_empty().then(|| "It is empty".to_owned()));
            if material.problems.is_empty() {
                let reply = self
                    .ask(writer, scope, &format!("review{draft}"), &material.for_reviewer()?)
                    .await?;
                material.problems = prompts::problems_in(&reply);
            }
            if material.problems.is_empty() {
                return Ok(Ok(material.brief));
            }
        }
        Ok(Err(Reason::UnfairBrief.because(material.problems.join("\n"))))
    }

    async fn ask(
        &self,
        writer: &Worker,
        scope: &TaskScope,
        label: &str,
        prompt: &str,
    ) -> Result<String> {
        let job = Job {
            role: Some(Role::Miner),
            urgency: Urgency::FIRST,
            expected: false,
            ..Job::new(scope, JobKind::Improver, label, writer.key().with(prompt))
        };
        let work = async |attempt: &Attempt| {
            files::write(&attempt.dir().join("MISSION.md"), prompt)?;
            let run =
                writer.run(attempt, AgentRequest { prompt, ..AgentRequest::default() }).await?;
            match run.outcome {
                Outcome::Finished => Ok(run),
                other => Err(Error::failed(format!("the writer of briefs {other}"))),
            }
        };
        Ok(self.runtime.run(&job, work).await?.result.reply)
    }
}
