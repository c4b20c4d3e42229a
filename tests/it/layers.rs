//! The order of the source's folders, and the script that checks it.

use crate::support::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/layers.py");

fn check(project: &Project, source: &str) -> project::Ran {
    project.command("python3").args([SCRIPT, source]).output().unwrap().into()
}

#[test]
fn a_folder_uses_only_those_below_it_and_no_files_form_a_circle() {
    check(&Project::empty("native", standard), concat!(env!("CARGO_MANIFEST_DIR"), "/src")).ok();
}

#[test]
fn the_check_sees_an_import_from_above_and_a_circle_through_a_re_export() {
    let project = Project::empty("native", standard);
    project.write("src/lib.rs", "mod high;\nmod low;\n");
    project.write("src/high.rs", "use crate::low::A;\npub struct High;\n");
    project.write("src/low/mod.rs", "mod a;\nmod b;\npub use self::a::A;\n");
    project.write("src/low/a.rs", "use super::b::B;\npub struct A;\n");
    project.write("src/low/b.rs", "// Not crate::high::High.\npub struct B;\n");
    check(&project, "src").ok();

    project.write("src/low/b.rs", "pub struct B(crate::high::High);\n");
    check(&project, "src").exits(1).says("src/low/b.rs uses src/high.rs, in a folder above");
    project.write("src/low/b.rs", "use super::{A};\npub struct B;\n");
    check(&project, "src").exits(1).says("a circle of imports");
}
