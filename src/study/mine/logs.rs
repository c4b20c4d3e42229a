//! Makes a task of each logged session whose starting state can be rebuilt, and keeps the corrections of the others.

use std::cell::RefCell;

use std::time::Duration;

use itertools::Itertools;

use super::record::Source;
use super::run::Run;
use super::trial::{Finding, Trial};
use crate::base::error::{Error, Result};
use crate::base::store::files;
use crate::base::store::hash::Key;
use crate::base::{console, text};
use crate::mining::folder::{Config, Folder};
use crate::mining::logs::requests::Requests;
use crate::mining::logs::scrubber::Scrubber;
use crate::mining::logs::{self, Session, start};
use crate::mining::reason::{Dropped, Reason};
use crate::mining::revision::Revision;
use crate::mining::suite::Suite;
use crate::runtime::Attempt;
use crate::tasks::custom::CORRECTIONS;

const HEADING: &str = "# What the user told their agent after its first try\n";
const MAX_CORRECTIONS_BYTES: usize = 200_000;

pub async fn mine(run: &Run<'_>) -> Result<()> {
    let (project, settings) = (&run.miner.origin.source, run.miner.settings);
    let (found, scrubber) = (logs::find(project, settings), Scrubber::new(project, settings));
    for (path, error) in &found.unreadable {
        console::warn(format!("`{}` is not read: {error}", path.display()));
    }
    if found.sessions.is_empty() {
        let places = found.places.iter().map(|place| format!("`{}`", place.display())).join(", ");
        return Err(Error::fatal(format!("no session was logged in `{}`", project.display()))
            .hint(format!(
                "name the folder that you work in with your agent; these were searched: {places}"
            )));
    }
    console::talk(format!(
        "{} logged in this repository.",
        text::count(found.sessions.len(), "session")
    ));

    let entries = found.sessions.iter().map(|session| {
        let requests = Requests::of(session, project, &scrubber);
        let title =
            format!("{}: {}", session.program, requests.as_ref().map_or("", |it| &it.first));

        (Key::of([session.program, &session.id]).finish(), title, (session, requests))
    });
    let evidence = RefCell::new(Vec::new());
    run.go_through(entries, 0, async |(session, requests)| {
        let requests = keep!(requests.ok_or(Reason::NoRequest));

        let made = make_task(run, session, &requests, &scrubber).await?;
        // A session that a later command may make a task of must stay unseen.
        let is_evidence = made
            .as_ref()
            .is_err_and(|dropped| matches!(dropped.reason, Reason::NoStart | Reason::NoRequest));
        evidence.borrow_mut().extend(
            requests.as_evidence().filter(|_| is_evidence).map(|text| (session.started, text)),
        );
        Ok(made)
    })
    .await?;
    keep_corrections(run, evidence.take().into_iter().sorted().rev().map(|(_, text)| text))
}

async fn make_task(
    run: &Run<'_>,
    session: &Session,
    requests: &Requests,
    scrubber: &Scrubber,
) -> Result<Result<String, Dropped>> {
    let miner = run.miner;
    if requests.follows_work || session.only_looked() && requests.first.ends_with('?') {
        return Ok(Err(Reason::NoRequest.into()));
    }
    let start = keep!(start::of(session, &miner.origin.source, scrubber)?);
    let id = Key::of([session.program, &session.id]).finish();
    let task = format!(
        "{}/{}-{}-{id:.6}",
        Source::Logs,
        session.started.strftime("%Y-%m-%d"),
        session.program
    );
    if miner.dir.join(&task).exists() {
        return Ok(Ok(task));
    }
    let revision = Revision::of(&miner.origin.source, &start.commit)?;
    let suite = Suite::of(&revision, (&revision, &revision.test_files()), miner.overrides);
    let setup = miner.overrides.setup.clone().or(suite.and_then(|suite| suite.setup));
    let mut repository =
        miner.repository(&start.commit, setup.filter(|setup| !setup.trim().is_empty()));
    if repository.setup.is_some() {
        let suite = Suite { setup: None, test: String::new(), results: None };
        let trial = Trial { miner, repository: repository.clone(), suite, timeout: Duration::ZERO };
        let nothing_more = async |_: &Attempt| Ok(Ok(Finding::default()));
        if let Err(dropped) = trial
            .job((&miner.scope(Source::Logs, &id), "setup"), Key::default(), nothing_more)
            .await?
        {
            if miner.overrides.setup.is_some() {
                return Ok(Err(dropped));
            }
            // The work is rated by its diff, so the task can do without.
            console::warn(format!("{task} gets no set-up: {}", dropped.detail));
            repository = miner.repository(&start.commit, None);
        }
    }
    let folder = Folder {
        brief: &requests.first,
        config: Config { date: Some(session.started), ..miner.config(&task, &repository) },
        start: start.diff.as_deref(),
        criteria: requests.as_criteria(),
        ..Folder::default()
    };
    // A session that was forked begins as its parent does.
    run.write(
        task,
        Key::of([session.started.to_string(), requests.first.clone()]).finish(),
        &folder,
    )
}

/// Adds to the file, so that what the user has written there stays, and so do the corrections of logs that are gone.
fn keep_corrections(run: &Run<'_>, sections: impl Iterator<Item = String>) -> Result<()> {
    let path = run.miner.dir.join(CORRECTIONS);
    let before =
        path.exists().then(|| files::read_text(&path)).transpose()?.unwrap_or(HEADING.to_owned());
    let mut page = before.clone();
    for section in sections {
        if !page.contains(&section) && page.len() + section.len() < MAX_CORRECTIONS_BYTES {
            page.extend(["\n", &section]);
        }
    }
    if page != before {
        files::write_atomically(&path, page)?;
        console::talk(format!(
            "The other sessions' corrections are in `{}`, for the improver.",
            run.miner.settings.show(&path)
        ));
    }
    Ok(())
}
