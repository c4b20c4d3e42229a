//! How Rust and Go projects are set up and tested. The set-up only downloads, so that revisions share it.

use super::project::{Commands, Project};
use crate::base::text::pattern;

pattern!(
    FEATURES,
    r"(?m)\bcargo (?:test|nextest run)\b[^\n$]*?(--all-features|--features[ =][\w,/-]+)[^\n$]*$"
);
pattern!(BUILD_TAGS, r"\bgo test\b[^\n$]*?(-tags[ =][\w,]+)");

pub(super) fn rust(project: &Project, given: Option<&str>) -> Option<Commands> {
    let ci = project.ci();
    let features =
        FEATURES.captures(&ci).map(|found| format!(" {}", &found[1])).unwrap_or_default();
    let usual = format!("cargo test --workspace --tests{features}");
    Some(Commands {
        setup: vec!["cargo fetch".to_owned()],
        variables: ["CARGO_NET_OFFLINE=true", "CARGO_PROFILE_DEV_DEBUG=0"]
            .map(str::to_owned)
            .into(),
        test: given.map_or(usual, str::to_owned),
    })
}

pub(super) fn go(project: &Project, given: Option<&str>) -> Option<Commands> {
    let ci = project.ci();
    let tags = BUILD_TAGS.captures(&ci).map(|found| format!(" {}", &found[1])).unwrap_or_default();
    Some(Commands {
        // Each copy would otherwise compile the standard library anew.
        setup: ["go mod download", "go build testing testing/internal/testdeps"]
            .map(str::to_owned)
            .into(),
        variables: Vec::new(),
        test: given.map_or(format!("go test -vet=off{tags} ./..."), str::to_owned),
    })
}
