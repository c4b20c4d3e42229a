//! How Python projects are set up and tested.

use std::path::Path;

use itertools::Itertools;
use toml::{Table, Value};

use super::project::{Commands, Project};
use crate::base::text::{pattern, shell_word};

const PIP: &str = ".venv/bin/pip install -q --no-cache-dir --disable-pip-version-check";
/// How many test files are read to tell whether they need pytest.
const SAMPLED_TESTS: usize = 12;
const GET_UV: &str = r#"export PATH="$PATH:$TMPDIR/uv/bin" UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 && { command -v uv || python3 -m pip install -q --no-cache-dir --target "$TMPDIR/uv" uv; }"#;
/// Turns the lock file of Poetry or PDM into constraints. A package with several versions gets none.
const PINS: &str = r#"awk -F'"' '/^name = /{n=$2} /^version = /{if(n){c[n]++;v[n]=$2;n=""}} END{for(k in c)if(c[k]==1)print k"=="v[k]}'"#;

pattern!(NEEDS_PYTEST, r"(?m)\bpytest\b|^(async )?def test|^class Test\w*(\(object\))?:");
pattern!(TEST_REQUIREMENTS, r"^(requirements[/_-]tests?(ing)?|tests?[/_-]requirements)\.txt$");
pattern!(DEV_REQUIREMENTS, r"^(requirements[/_-]dev|dev[_-]requirements)\.txt$");
pattern!(CI_REQUIREMENTS, r"-r ?([\w./-]+\.txt)");
pattern!(CI_EXTRAS, r#"pip install[^\n]*\.\[([\w,-]+)\]"#);
pattern!(CI_PLUGIN, r"pip install[^\n]*");
pattern!(PLUGIN, r"\bpytest-[a-z-]+\b");
pattern!(SETUP_EXTRA, r#"(?m)(?:["']|^)(tests?|testing|dev)(?:["']\s*:| *=\s*$)"#);
pattern!(NOT_FOR_TESTS, r"doc|lint|typ|style|build|release");

pub(super) fn commands(project: &Project, given: Option<&str>) -> Option<Commands> {
    let manifest: Table = project.text("pyproject.toml").parse().unwrap_or_default();
    let (manifest, ci, tests) = (Value::Table(manifest), project.ci(), project.tests());
    let needs_pytest = given.map_or_else(
        || {
            let is_test =
                |name: &&&str| name.rsplit('/').next().is_some_and(|it| it.contains("test"));
            let sample = tests
                .iter()
                .filter(is_test)
                .take(SAMPLED_TESTS)
                .map(|name| project.text_of_test(name));
            let configs = ["pyproject.toml", "setup.cfg"].map(|name| project.text(name));
            tests.iter().any(|name| name.ends_with("conftest.py"))
                || sample
                    .chain(configs)
                    .chain([ci.clone()])
                    .any(|text| NEEDS_PYTEST.is_match(&text))
        },
        |given| given.contains("pytest"),
    );
    let setup = match project.has("uv.lock") {
        true => with_uv(project, &manifest, &ci, needs_pytest),
        false => with_pip(project, &manifest, &ci, needs_pytest),
    };
    let dirs = tests
        .iter()
        .filter(|name| name.rsplit('/').next().is_some_and(|it| it.starts_with("test")));
    let dirs = Vec::from_iter(dirs.filter_map(|name| Path::new(name).parent()?.to_str()).unique());
    let mut roots = vec!["$PWD"];
    roots.extend(project.paths().any(|path| path.starts_with("src/")).then_some("$PWD/src"));
    let test = match given {
        Some(given) => given.to_owned(),
        None if needs_pytest => "python3 -m pytest -q --tb=short".to_owned(),
        None if dirs.is_empty() => return None,
        None => {
            roots.extend(["$PWD/tests", "$PWD/test"]);
            let files = dirs.iter().map(|dir| {
                if dir.is_empty() {
                    "test*.py".to_owned()
                } else {
                    format!("{}/test*.py", shell_word(dir))
                }
            });
            format!("python3 -m unittest {}", files.format(" "))
        }
    };
    // With compiled modules kept, a second run in the same copy is quicker.
    let mut variables = Vec::from(
        [r#"PATH="$PWD/.venv/bin:$PATH""#, "PYTHONDONTWRITEBYTECODE="].map(str::to_owned),
    );
    variables.extend(
        (!setup.concat().contains(" -e ") && !project.has("uv.lock"))
            .then(|| format!(r#"PYTHONPATH="{}""#, roots.join(":"))),
    );
    Some(Commands { setup, variables, test })
}

fn at<'v>(value: &'v Value, path: &str) -> Option<&'v Value> {
    path.split('.').try_fold(value, |value, key| value.get(key))
}

/// The name under which the table at `path` lists what the tests need.
fn test_group(manifest: &Value, path: &str) -> Option<&'static str> {
    let table = at(manifest, path)?;
    ["tests", "test", "testing", "dev"].into_iter().find(|name| table.get(name).is_some())
}

fn with_uv(project: &Project, manifest: &Value, ci: &str, needs_pytest: bool) -> Vec<String> {
    let flags = [
        test_group(manifest, "dependency-groups")
            .map(|name| format!("--no-default-groups --group {name}")),
        match ci.contains("--all-extras") {
            true => Some("--all-extras".to_owned()),
            false => test_group(manifest, "project.optional-dependencies")
                .map(|name| format!("--extra {name}")),
        },
        at(manifest, "tool.uv.workspace").map(|_| "--all-packages".to_owned()),
    ];
    let sync = format!("uv sync -q --frozen {}", flags.into_iter().flatten().join(" "));
    // The machine's own Python is tried first, since one that uv downloads is copied for each job.
    let mut steps = vec![GET_UV.to_owned(), format!("{{ {sync} --python python3 || {sync}; }}")];
    let is_locked = project.text("uv.lock").contains("name = \"pytest\"");
    steps.extend(needs_pytest.then(|| match is_locked {
        true => format!(
            "{{ test -x .venv/bin/pytest || {}; }}",
            sync.replace("--no-default-groups", "--all-groups")
        ),
        false => "uv pip install -q pytest".to_owned(),
    }));
    steps
}

fn with_pip(project: &Project, manifest: &Value, ci: &str, needs_pytest: bool) -> Vec<String> {
    let is_package = project.has("setup.py")
        || manifest.get("build-system").is_some()
            && at(manifest, "tool.poetry.package-mode").and_then(Value::as_bool) != Some(false);
    let extras = CI_EXTRAS
        .captures_iter(ci)
        .map(|found| found[1].to_owned())
        .find(|it| !NOT_FOR_TESTS.is_match(it));
    let extra = test_group(manifest, "project.optional-dependencies");
    let extras = extras.or(extra.map(str::to_owned)).or_else(|| {
        let text = project.text("setup.py") + &project.text("setup.cfg");
        SETUP_EXTRA.captures_iter(&text).map(|found| found[1].to_owned()).max()
    });

    let mut wanted = Vec::from_iter(
        test_group(manifest, "dependency-groups")
            .into_iter()
            .flat_map(|name| group(manifest, name, 0)),
    );
    let poetry_group = test_group(manifest, "tool.poetry.group")
        .map(|name| format!("tool.poetry.group.{name}.dependencies"));
    let mut lists = vec![poetry_group.unwrap_or("tool.poetry.dev-dependencies".to_owned())];
    if !is_package {
        lists.extend(["project.dependencies", "tool.poetry.dependencies"].map(str::to_owned));
        lists.extend(extra.map(|name| format!("project.optional-dependencies.{name}")));
    }
    wanted.extend(lists.iter().filter_map(|path| at(manifest, path)).flat_map(requirements));
    if needs_pytest {
        let plugins = CI_PLUGIN.find_iter(ci).flat_map(|line| PLUGIN.find_iter(line.as_str()));
        wanted.extend(plugins.map(|name| name.as_str().to_owned()).chain(["pytest".to_owned()]));
    }
    let files = requirement_files(project, ci);
    let has_manifest = is_package
        || !files.is_empty()
        || manifest.get("project").or(at(manifest, "tool.poetry")).is_some();
    if !is_package && files.is_empty() && wanted.is_empty() {
        return Vec::new();
    }

    // A project that declares nothing relies on what the machine has.
    let mut steps = vec![format!(
        "python3 -m venv{} .venv",
        if has_manifest { "" } else { " --system-site-packages" }
    )];
    if let Some(lock) = ["poetry.lock", "pdm.lock"].into_iter().find(|name| project.has(name)) {
        steps.push(format!(
            r#"{PINS} {lock} >"$TMPDIR/pins" && export PIP_CONSTRAINT="$TMPDIR/pins""#
        ));
    }
    steps.extend(files.iter().map(|file| format!("{PIP} -r {}", shell_word(file))));
    // The project comes last, so that it replaces any release of itself that a requirement has brought.
    let own = is_package.then(|| {
        format!("-e {}", shell_word(&extras.map_or(".".to_owned(), |it| format!(".[{it}]"))))
    });
    let rest = own.into_iter().chain(wanted.iter().unique().map(|it| shell_word(it))).join(" ");
    steps.extend((!rest.is_empty()).then(|| format!("{PIP} {rest}")));
    steps
}

fn requirement_files(project: &Project, ci: &str) -> Vec<String> {
    let named = |pattern: &regex::Regex| {
        project.paths().find(|path| pattern.is_match(path)).map(str::to_owned)
    };
    let in_ci = || {
        let mut files = CI_REQUIREMENTS.captures_iter(ci).map(|found| found[1].to_owned());
        files.find(|file| {
            file != "requirements.txt" && project.has(file) && !NOT_FOR_TESTS.is_match(file)
        })
    };
    let for_tests = named(&TEST_REQUIREMENTS).or_else(in_ci).or_else(|| named(&DEV_REQUIREMENTS));
    project
        .has("requirements.txt")
        .then(|| "requirements.txt".to_owned())
        .into_iter()
        .chain(for_tests)
        .collect()
}

/// The requirements in a list, or the names in one of Poetry's tables.
fn requirements(list: &Value) -> Vec<String> {
    let listed = list.as_array().into_iter().flatten().filter_map(Value::as_str);
    let named = list.as_table().into_iter().flat_map(Table::keys).map(String::as_str);
    listed.chain(named.filter(|name| *name != "python")).map(str::to_owned).collect()
}

/// The requirements of a dependency group, and of those that it includes.
fn group(manifest: &Value, name: &str, depth: usize) -> Vec<String> {
    let Some(list) =
        at(manifest, "dependency-groups").and_then(|all| all.get(name)).filter(|_| depth < 3)
    else {
        return Vec::new();
    };
    let included =
        list.as_array().into_iter().flatten().filter_map(|it| it.get("include-group")?.as_str());
    requirements(list)
        .into_iter()
        .chain(included.flat_map(|name| group(manifest, name, depth + 1)))
        .collect()
}
