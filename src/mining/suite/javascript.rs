//! How JavaScript and TypeScript projects are set up and tested.

use serde_json::Value;

use super::project::{Commands, Project};
use super::runners;
use crate::base::json::string;
use crate::base::text::pattern;

const MAX_SCRIPT_DEPTH: usize = 4;

pattern!(
    SCRIPT_CALL,
    r"^(?:npm|pnpm|yarn|bun)(?: run(?:-script)?)?(?: -s| --silent)? ([\w:.-]+)(?: --)?(.*)$"
);
pattern!(PACKAGE_MANAGER, r"^(pnpm|yarn)@\d[\w.-]*");
pattern!(CI_BUILD, r"\b(npm|pnpm|yarn)( run)? build\b");
pattern!(SLOWING_FLAG, r" (--coverage(=\S+)?|--watch(All)?|--bail|(--reporter|-R)[ =]\S+)( |$)");
pattern!(PNPM_LOCK_VERSION, r"lockfileVersion: '?(\d+)");

pub(super) fn commands(project: &Project, given: Option<&str>) -> Option<Commands> {
    let package: Value = serde_json::from_str(&project.text("package.json")).unwrap_or_default();
    let scripts = &package["scripts"];
    let test = match given {
        Some(given) if given.contains(['&', ';', '|']) => given.to_owned(),
        Some(given) => runner_in(given, scripts, 0).unwrap_or(given.to_owned()),
        None => own_test(project, &package),
    };
    let variables = [r#"PATH="$PWD/node_modules/.bin:$PATH""#, "CI=1", "NO_COLOR=1"];
    Some(Commands {
        setup: Vec::from_iter(install(project, &package)),
        variables: variables.map(str::to_owned).into(),
        test,
    })
}

fn own_test(project: &Project, package: &Value) -> String {
    let (scripts, script) = (&package["scripts"], string(&package["scripts"]["test"]));
    let installed = ["vitest", "jest", "mocha", "ava"]
        .into_iter()
        .find(|name| package["devDependencies"][name].is_string());
    let test = match runner_in(script, scripts, 0).or(installed.map(str::to_owned)) {
        Some(runner) => runner,
        None if script.is_empty() || script.contains("no test specified") => {
            "node --test".to_owned()
        }
        None => script.to_owned(),
    };
    // Vitest and Jest compile the sources themselves. Tests for other runners often import a build.
    let needs_build = !test.contains("vitest")
        && !test.contains("jest")
        && scripts["build"].is_string()
        && CI_BUILD.is_match(&format!(
            "{}\n{script}\n{}",
            string(&scripts["pretest"]),
            project.ci()
        ));
    if needs_build { format!("npm run -s build; {test}") } else { test }
}

/// The step of a script that starts a known runner, without the linters beside it.
fn runner_in(script: &str, scripts: &Value, depth: usize) -> Option<String> {
    script.split("&&").map(str::trim).filter(|_| depth < MAX_SCRIPT_DEPTH).find_map(|step| {
        match SCRIPT_CALL.captures(step) {
            Some(call) if scripts[&call[1]].is_string() => {
                Some(runner_in(string(&scripts[&call[1]]), scripts, depth + 1)? + &call[2])
            }
            // `pnpm vitest` runs the installed program, and the check has no `pnpm`.
            Some(call) => runner_in(&format!("{}{}", &call[1], &call[2]), scripts, depth + 1),
            None => runners::is_known(step).then(|| {
                let plain = SLOWING_FLAG.replace_all(step, " ");
                SLOWING_FLAG.replace_all(&plain, " ").trim().to_owned()
            }),
        }
    })
}

fn install(project: &Project, package: &Value) -> Option<String> {
    let named =
        PACKAGE_MANAGER.find(string(&package["packageManager"])).map(|found| found.as_str());
    let has_dependencies =
        ["dependencies", "devDependencies", "workspaces"].iter().any(|key| !package[key].is_null());
    let command = if project.has("pnpm-lock.yaml") {
        let lock = project.text("pnpm-lock.yaml");
        let usual = match PNPM_LOCK_VERSION.captures(&lock).as_ref().map(|found| &found[1]) {
            Some("5") => "pnpm@7",
            Some("6") => "pnpm@8",
            _ => "pnpm@10",
        };
        format!(
            r#"npx --yes {} install --frozen-lockfile --store-dir "$TMPDIR/pnpm""#,
            named.unwrap_or(usual)
        )
    } else if project.has("yarn.lock") && project.has(".yarnrc.yml") {
        "YARN_NODE_LINKER=node-modules npx --yes corepack yarn install".to_owned()
    } else if project.has("yarn.lock") {
        r#"npx --yes yarn@1 install --frozen-lockfile --ignore-engines --cache-folder "$TMPDIR/yarn""#.to_owned()
    } else if project.has("bun.lock") || project.has("bun.lockb") {
        "npx --yes bun install --frozen-lockfile".to_owned()
    } else if !has_dependencies {
        return None;
    } else if project.has("package-lock.json") || project.has("npm-shrinkwrap.json") {
        "npm ci --no-audit --no-fund".to_owned()
    } else {
        "npm install --no-package-lock --no-audit --no-fund".to_owned()
    };
    // Each job gets a copy of the home, so caches go elsewhere.
    Some(format!(
        r#"CI=1 HUSKY=0 npm_config_cache="$TMPDIR/npm" XDG_CACHE_HOME="$TMPDIR" {command}"#
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_followed_to_its_runner() {
        let scripts = serde_json::json!({
            "test": "pnpm lint && npm run unit", "lint": "eslint .", "loop": "npm run loop",
            "unit": "pnpm vitest run --coverage --typecheck",
        });
        assert_eq!(
            runner_in("npm test -- src", &scripts, 0).unwrap(),
            "vitest run --typecheck src"
        );
        assert_eq!(runner_in("npm run loop", &scripts, 0), None);
    }
}
