//! The conditions that all jobs of one command share. Finding them starts nothing, so a dry run can too.

use std::path::Path;

use super::conditions::{Condition, Conditions};
use super::job::Job;
use super::stored_conditions::StoredConditions;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::gateway;
use crate::sandbox::{Kernel, Policy, Terms};

pub struct CommandConditions {
    /// The conditions of any program, such as a check.
    pub of_programs: Conditions,
    /// Those, and the ones that the gateway sets for an agent.
    pub(super) of_agents: Conditions,
    stored: StoredConditions,
}

impl CommandConditions {
    pub fn of(policy: &Policy, settings: &Settings) -> Result<Self> {
        let terms = Terms { policy: policy.clone(), kernel: Kernel::here()? };
        let gateway = gateway::Options::new(settings, policy)?;
        let of_programs =
            Conditions::of_sandbox(&terms).with_passed_values(&policy.pass_env, settings);
        let of_agents = (of_programs.clone())
            .with(Condition::MaxCalls, [gateway.max_calls])
            .with(Condition::WebSearch, gateway.search.is_some().then_some(true));
        Ok(Self {
            of_programs,
            of_agents,
            stored: StoredConditions::in_folder(settings.runs_dir()),
        })
    }

    /// Makes `conditions` part of an agent's job, and of its name.
    pub fn impose(&self, conditions: Conditions, mut job: Job) -> Job {
        // What release 0.1.0 stored has a name without them.
        if !job.dir.exists() || self.changed_since(&job.dir, &conditions).is_some() {
            let key = Key::of([files::name_of(&job.dir), conditions.fingerprint()]);
            job.dir.set_extension(key.finish());
        }
        Job { conditions: Some(conditions), ..job }
    }

    /// One of the `conditions` that differ from those of the stored job in `dir`.
    pub fn changed_since(&self, dir: &Path, conditions: &Conditions) -> Option<Condition> {
        self.stored.changed(dir, conditions)
    }
}
