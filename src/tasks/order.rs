//! Which tasks a run takes, in which domains, and in which order.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Task, shuffle};
use crate::base::error::{Error, Result};

pub struct Domain {
    pub name: String,
    pub tasks: Vec<Task>,
}

#[derive(Default)]
pub struct Choice {
    /// The domains to run, or none for all.
    pub only_domains: Vec<String>,
    pub seed: Option<i64>,
    /// The most tasks to take of each domain.
    pub max_tasks: Option<usize>,
}

pub fn stream(tasks: Vec<Task>, choice: &Choice, largest_first: bool) -> Result<Vec<Domain>> {
    let by_domain = tasks.into_iter().into_group_map_by(|task| task.domain.clone());
    let mut domains: Vec<_> =
        by_domain.into_iter().map(|(name, tasks)| Domain { name, tasks }).collect();
    domains.sort_by(|a, b| a.name.cmp(&b.name));
    let known = domains.iter().map(|domain| &domain.name);
    let wanted = choice.only_domains.iter().map(|name| find_domain(name, known.clone()));
    let wanted: Vec<_> = wanted.collect::<Result<_>>()?;
    domains.retain(|domain| wanted.is_empty() || wanted.contains(&domain.name));
    match choice.seed {
        Some(seed) => shuffle::with_text(&mut domains, &format!("{seed}:__domains__")),
        None if largest_first => domains.sort_by_key(|domain| Reverse(domain.tasks.len())),
        None => {}
    }
    for domain in &mut domains {
        domain.tasks.sort_by(|a, b| a.id.cmp(&b.id));
        if let Some(seed) = choice.seed {
            shuffle::with_text(&mut domain.tasks, &format!("{seed}:{}", domain.name));
        }
        domain.tasks.truncate(choice.max_tasks.unwrap_or(usize::MAX));
    }
    Ok(domains)
}

pub fn find_domain<'a>(
    name: &str,
    domains: impl Iterator<Item = &'a String> + Clone,
) -> Result<String> {
    let name = name.trim();
    let exact = domains.clone().find(|known| *known == name);
    let found =
        exact.or_else(|| domains.clone().find(|known| known.to_lowercase() == name.to_lowercase()));
    found.cloned().ok_or_else(|| {
        let hint = format!("the domains are {}", domains.format(", "));
        Error::fatal(format!("there is no domain `{name}`")).hint(hint)
    })
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn tasks(domain: &str, count: usize) -> Vec<Task> {
        let task =
            |number| Task { id: format!("t{number}"), domain: domain.into(), ..Task::default() };
        (1..=count).map(task).collect()
    }

    fn order(seed: Option<i64>, count: usize) -> String {
        let domains =
            stream(tasks("writing", count), &Choice { seed, ..Choice::default() }, false).unwrap();
        domains[0].tasks.iter().map(|task| task.id.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn task_orders_match_the_reference() {
        assert_eq!(order(Some(7), 5), "t1 t5 t3 t4 t2");
        assert_eq!(order(Some(0), 5), "t5 t3 t4 t1 t2");
        assert_eq!(order(Some(-3), 5), "t3 t4 t2 t5 t1");
        assert_eq!(order(Some(7), 12), "t2 t7 t8 t3 t1 t9 t12 t10 t4 t6 t5 t11");
        assert!(order(None, 10).starts_with("t1 t10 t2"));
    }

    #[test]
    fn domain_orders_match_the_reference() {
        let all = || {
            [tasks("analysis", 1), tasks("coding", 3), tasks("legal", 1), tasks("writing", 2)]
                .concat()
        };
        let names = |choice: Choice, largest_first| {
            let domains = stream(all(), &choice, largest_first).unwrap();
            domains
                .iter()
                .map(|domain| format!("{}{}", domain.name, domain.tasks.len()))
                .collect::<Vec<_>>()
                .join(" ")
        };
        let seeded = Choice { seed: Some(7), ..Choice::default() };
        assert_eq!(names(seeded, true), "writing2 legal1 coding3 analysis1");
        let capped = Choice { max_tasks: Some(1), ..Choice::default() };
        assert_eq!(names(capped, true), "coding1 writing1 analysis1 legal1");
        let only = |only_domains| Choice { only_domains, ..Choice::default() };
        assert_eq!(names(only(vec![" Legal".into(), "coding".into()]), false), "coding3 legal1");
        let unknown = stream(all(), &only(vec!["law".into()]), false).err().unwrap();
        assert_eq!(unknown.hint.unwrap(), "the domains are analysis, coding, legal, writing");
    }
}
