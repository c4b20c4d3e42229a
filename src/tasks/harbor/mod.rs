//! A folder of Harbor tasks, such as Terminal-Bench 2 or SkillsBench.

mod features;
pub mod handover;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use toml::{Table, Value};

pub(super) use self::features::text_at;
use super::{Bench, Environment, Grading, Profile, Task, Warned};
use crate::base::error::{Error, Result};
use crate::base::settings::Settings;
use crate::base::store::files;
use crate::base::text::pattern;
use crate::formats::harness::{Surface, Tree};
use crate::runtime::container::{Setting, Spec};

pub const SETTING: &str = "HARNESS2_HARBOR_TASKS";
const CONFIG: &str = "task.toml";
const INSTRUCTION: &str = "instruction.md";
const NO_CATEGORY: &str = "general";
/// A verifier that wants one of these keys gets the judge through the gateway instead.
const JUDGE_ROUTES: [(&str, &str, &str); 2] =
    [("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"), ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "")];

pattern!(CANARY, r"(?i)\A(?:[ \t]*(?:#.*canary.*|<!--.*canary.*-->[ \t]*)(?:\n|\z))+(?:[ \t]*\n)*");

pub struct Harbor {
    tasks: Vec<Task>,
    seed: Option<std::path::PathBuf>,
    profile: Profile,
}

impl Harbor {
    pub fn open(settings: &Settings) -> Result<Warned<Self>> {
        let hint = format!("set {SETTING} to a folder that holds `<task>/{CONFIG}`");
        let root = settings.path(SETTING).filter(|dir| dir.is_dir());
        let root =
            root.ok_or_else(|| Error::fatal("there is no folder of Harbor tasks").hint(&hint))?;
        let (tasks, warnings) = discover(&root, &hint, |mut spec| {
            route_judge(&mut spec);
            let category = text_at(&spec.config, "metadata.category").map(str::trim);
            Ok((category.filter(|name| !name.is_empty()).unwrap_or(NO_CATEGORY).to_owned(), spec))
        })?;
        let profile = Profile::parse(include_str!("../../../benchmarks/harbor/profile.toml"))?;
        Ok((Self { tasks, seed: settings.path("HARNESS2_CUSTOM_SEED"), profile }, warnings))
    }
}

/// Reads the tasks in `root`, or the one that it is. `adapt` gives each its domain. A task that
/// needs what we cannot give is left out, with a warning.
pub fn discover(
    root: &Path,
    hint: &str,
    adapt: impl Fn(Spec) -> Result<(String, Spec)>,
) -> Result<Warned<Vec<Task>>> {
    let is_task = |dir: &Path| {
        [CONFIG, INSTRUCTION].iter().any(|name| files::find_ignoring_case(dir, name).is_some())
    };
    let dirs = if is_task(root) { vec![root.to_owned()] } else { files::folders(root)? };
    let (mut tasks, mut warnings) = (Vec::new(), Vec::new());
    for dir in dirs.into_iter().filter(|dir| is_task(dir)) {
        let id = files::name_of(&dir);
        let about = |error: Error| error.about(format!("task `{id}`"));
        let (text, config) = read(&dir).map_err(about)?;
        let lacking = features::unsupported(&config, &dir).map_err(about)?;
        if !lacking.is_empty() {
            let lacking = lacking.join(" or ");
            warnings
                .push(format!("task `{id}` is left out, as harness2 does not support {lacking}"));
            continue;
        }
        let (domain, mut spec) = adapt(specify(&dir, config).map_err(about)?).map_err(about)?;
        spec.variables = features::required_variables(&spec.config);
        let (grading, environment) = (Grading::Verifier, Environment::Container(Arc::new(spec)));
        tasks.push(Task { id, domain, text, grading, environment, ..Task::default() });
    }
    if tasks.is_empty() {
        let why = super::first_in_brackets(&warnings);
        let message = format!("`{}` holds no task that can run{why}", root.display());
        return Err(Error::fatal(message).hint(hint));
    }
    tasks.sort_by(|a, b| a.id.cmp(&b.id));
    Ok((tasks, warnings))
}

fn read(dir: &Path) -> Result<(String, Table)> {
    let text = |name: &str| {
        let path = files::find_ignoring_case(dir, name)
            .ok_or_else(|| Error::fatal(format!("it has no {name}")))?;
        files::read_text(&path)
    };
    let instruction = CANARY.replace(&text(INSTRUCTION)?, "").into_owned();
    if instruction.trim().is_empty() {
        return Err(Error::fatal(format!("its {INSTRUCTION} is empty")));
    }
    Ok((instruction, files::parse_toml(CONFIG, &text(CONFIG)?)?))
}

/// Takes out of the settings what harness2 enforces itself: the agent's deadline and the network.
fn specify(dir: &Path, mut config: Table) -> Result<Spec> {
    let is_offline = features::network(&config, "environment") == features::OFFLINE;
    let mut remove = |table: &str, key: &str| config.get_mut(table)?.as_table_mut()?.remove(key);
    for table in ["environment", "agent", "verifier"] {
        remove(table, "network_mode");
        remove(table, "allow_internet");
    }
    let deadline = remove("agent", "timeout_sec").map(duration_of).transpose()?;
    let dir = dir.to_owned();
    Ok(Spec { dir, config, deadline, timeout_multiplier: 1, is_offline, ..Spec::default() })
}

fn duration_of(timeout: Value) -> Result<Duration> {
    match timeout.as_float().or(timeout.as_integer().map(|seconds| seconds as f64)) {
        Some(seconds @ 0.001..1e8) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(Error::fatal("its `agent.timeout_sec` is no number of seconds")),
    }
}

fn route_judge(spec: &mut Spec) {
    let env =
        spec.config.get_mut("verifier").and_then(|table| table.get_mut("env")?.as_table_mut());
    let Some(env) = env else { return };
    for (key, url, path) in JUDGE_ROUTES {
        if env.get(key).and_then(Value::as_str).is_some_and(|value| value.starts_with("${")) {
            env.retain(|name, _| name != key && name != url);
            spec.verifier_env.extend([(key, Setting::JudgeToken), (url, Setting::JudgeUrl(path))]);
        }
    }
}

/// What keeps a task from being built or graded.
pub fn missing_part(spec: &Spec) -> Option<&'static str> {
    let has = |name: &str| spec.dir.join("environment").join(name).is_file();
    let is_buildable = has("Dockerfile") || has("docker-compose.yaml");
    if !is_buildable && features::at(&spec.config, "environment.docker_image").is_none() {
        return Some("neither `environment/Dockerfile` nor a `docker_image`");
    }
    (!spec.dir.join("tests/test.sh").is_file()).then_some("no `tests/test.sh`")
}

impl Bench for Harbor {
    fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    fn base_tree(&self, surface: &'static Surface) -> Result<Warned<Tree>> {
        let usual = include_str!("../../../seeds/harbor/AGENTS.md");
        super::seed::load(self.seed.as_deref(), usual, surface)
    }

    fn profile(&self, _: &Task) -> &Profile {
        &self.profile
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_leading_canary_lines_are_dropped() {
        let text = "<!-- CANARY guid -->\n# a canary too\n\n# Title\nFeed the canary.\n";
        assert_eq!(CANARY.replace(text, ""), "# Title\nFeed the canary.\n");
    }
}
