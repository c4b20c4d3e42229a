//! What all the jobs of a command share: one gateway, one ledger and one sandbox.

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::sync::watch;

use super::log::DecisionLog;
use super::notices::Notices;
use super::options::Options;
use super::progress::Progress;
use super::slurm::Cluster;
use super::stop::Stop;
use crate::base::error::Result;
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::store::layout::Layout;
use crate::gateway::budget::Budget;
use crate::gateway::{self, Gateway, Proxy};
use crate::sandbox::{Network, Packages, RelaySocket, Resource, Sandbox};

pub(super) struct Services {
    pub gateway: Gateway,
    pub budget: Arc<Budget>,
    pub sandbox: Sandbox,
    pub cluster: Option<Cluster>,
    pub notices: Arc<Notices>,
    pub stop: Stop,
    /// Tells the running jobs of what another job has used up.
    pub shortages: watch::Sender<Resource>,
    /// Where the folders of unfinished jobs are built.
    pub drafts: PathBuf,
}

impl Services {
    pub async fn start(layout: &Layout, settings: &Settings, options: &Options) -> Result<Self> {
        let drafts = layout.drafts_dir(options.command);
        files::rebuild_dir(&drafts, |_| Ok(()))?;
        let log = DecisionLog::open(&layout.run_dir())?;
        let notices = Arc::new(Notices::new(log, Progress::new(options.verbose)));
        let budget = Budget::open(&layout.ledger(), options.caps, settings)?;
        let mut settings = settings.clone();
        settings.add_defaults(options.slurm.iter().map(|slurm| {
            ("HARNESS2_SCRATCH".to_owned(), slurm.shared_scratch.display().to_string())
        }));
        let (gateway, sandbox) = connect(&settings, options, &budget, &notices).await?;
        let cluster = options.slurm.clone().map(|slurm| Cluster::open(slurm, &sandbox));
        let cluster = OptionFuture::from(cluster).await.transpose()?;
        let stop = Stop::new(options.interrupt.clone());
        let shortages = watch::Sender::new(Resource::Disk);
        Ok(Self { gateway, budget, sandbox, cluster, notices, stop, shortages, drafts })
    }
}

/// Starts the gateway, and a sandbox whose jobs can reach it.
async fn connect(
    settings: &Settings,
    options: &Options,
    budget: &Arc<Budget>,
    notices: &Arc<Notices>,
) -> Result<(Gateway, Sandbox)> {
    let policy = options.policy.clone();
    let mut gateway_options = gateway::Options::new(settings, &policy)?;
    gateway_options.retries = options.provider_retries.unwrap_or(gateway_options.retries);
    let (for_gateway, for_proxy) = (Arc::clone(notices), Arc::clone(notices));
    let notify = move |job: &str, notice: gateway::Notice| for_gateway.of_gateway(job, notice);
    let gateway = Gateway::start(gateway_options, Arc::clone(budget), notify).await?;
    let sandbox = Sandbox::new(settings, policy, Packages::AskPython, gateway.port)?;
    let policy = &sandbox.terms.policy;
    // A container needs the relay socket on any network.
    match sandbox.open(RelaySocket::Gateway) {
        Ok(listener) => gateway.also_serve(listener),
        Err(error) if policy.network != Network::Open => return Err(error),
        Err(_) => {}
    }
    if policy.network.has_proxy() {
        let proxy = Proxy::new(policy, settings, move |host, why| for_proxy.blocked(host, why));
        tokio::spawn(proxy.serve(sandbox.open(RelaySocket::Proxy)?));
    }
    Ok((gateway, sandbox))
}
