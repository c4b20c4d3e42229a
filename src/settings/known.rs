//! The `HARNESS2_*` names, so that a misspelt or idle one gets a notice instead of silence.

pub const PREFIX: &str = "HARNESS2_";

pub const USED: &[&str] = &[
    "ALLOW_READ",
    "ALLOW_WRITE",
    "CACHE_DIR",
    "CLAUDE_BIN",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_TOKEN",
    "CMD",
    "CODEX_API_KEY",
    "CODEX_BASE_URL",
    "CODEX_BIN",
    "CODEX_HOME",
    "CODEX_MODEL",
    "CUSTOM_SEED",
    "CUSTOM_TASKS",
    "DATA_DIR",
    "DEADLINE",
    "DENY_HOST",
    "DEPENDENCIES_DIR",
    "DSH_BIN",
    "DSH_MODEL",
    "DSH_PATCH",
    "DSH_PERMISSION_MODE",
    "FAILURE_MODE",
    "HARBOR_TASKS",
    "IMPROVER_CHANNEL",
    "IMPROVER_CMD",
    "IMPROVER_EFFORT",
    "IMPROVER_MODEL",
    "JB_DIR",
    "JOBS",
    "JUDGE_API_KEY",
    "JUDGE_BASE_URL",
    "JUDGE_BATCH",
    "JUDGE_HEADERS",
    "JUDGE_MODEL",
    "LAB_DIR",
    "LAUNCHER",
    "MAX_CALLS",
    "MAX_RETRIES",
    "MAX_TIME",
    "MAX_TOKENS",
    "MAX_USD",
    "MCP",
    "NETWORK",
    "OPENCODE_BIN",
    "PASS_ENV",
    "PI_AGENT_DIR",
    "PI_BIN",
    "PI_MODEL",
    "PROVIDER_RETRIES",
    "RUNS_DIR",
    "SCRATCH",
    "SEARXNG_URL",
    "SLURM_ACCOUNT",
    "SLURM_ARGS",
    "SLURM_CPUS",
    "SLURM_HOST",
    "SLURM_MEMORY",
    "SLURM_PARTITION",
    "SLURM_PORT",
    "SOLVER_EFFORT",
    "SOLVER_MODEL",
    "SUBSTRATE",
    "VERTEX_PROJECT",
    "VISION_MODEL",
    "WB_DIR",
    "WB_OFFICE_JUDGE",
    "WORKERS",
];

/// Settings of the Python reference for parts that this program does not have.
const IDLE: &[&str] = &["BRIDGE_KEY", "CODEX_CONTAINER_URL", "WB_VERTEX_URL"];

pub fn notice(variable: &str) -> Option<String> {
    let name = variable.strip_prefix(PREFIX).filter(|name| !USED.contains(name))?;
    if IDLE.contains(&name) {
        return Some(format!("{variable} has no effect in this version"));
    }
    let distance = |known: &&&str| strsim::damerau_levenshtein(name, known);
    Some(match USED.iter().min_by_key(distance).filter(|known| distance(known) <= 3) {
        Some(known) => format!("{variable} is not a setting; did you mean {PREFIX}{known}?"),
        None => format!("{variable} is not a setting"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_setting_is_pointed_out() {
        assert!(notice("HARNESS2_SOLVR_MODEL").unwrap().ends_with("HARNESS2_SOLVER_MODEL?"));
        assert_eq!(notice("HARNESS2_SOLVER_MODEL"), None);
        assert_eq!(notice("PATH"), None);
    }

    #[test]
    fn every_setting_is_in_the_manual() {
        let manual = include_str!("../../docs/settings.md");
        for name in USED {
            assert!(manual.contains(&format!("`{PREFIX}{name}`")), "{name}");
        }
    }
}
