//! Projects on JobBench and LAB, with tasks of our own in their layouts.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::script::except;
use super::{Project, Reply, Request, Role};

/// In every rubric and criterion here.
pub const SECRET: &str = "SECRET-STANDARD";
/// The scripted judge fails what has this.
pub const UNMET: &str = "UNMET";

impl Project {
    /// Has no task yet. Its data folder is `data`.
    pub fn on(
        bench: &str,
        substrate: &str,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let mut project = Self::empty(substrate, script);
        project.bench = bench.to_owned();
        project.set(&format!("HARNESS2_{}_DIR", bench.to_uppercase()), "data");
        project.set("HARNESS2_JUDGE_MODEL", "mock/judge");
        project
    }

    /// Each rubric is its weight, and how many of its criteria are met and unmet.
    pub fn add_job(&self, id: &str, rubrics: &[(u32, usize, usize)]) {
        let rubrics = rubrics.iter().map(|&(weight, met, unmet)| {
            let criteria = [vec![SECRET; met], vec![UNMET; unmet]].concat();
            json!({"rubric": format!("{SECRET} of {id}?"), "weight": weight, "criterion": criteria})
        });
        let dir = format!("data/dataset/main/{id}");
        self.write(
            &format!("{dir}/RUBRICS.json"),
            json!({"rubrics": rubrics.collect::<Value>()}).to_string(),
        );
        self.write(&format!("{dir}/task_folder/TASK_INSTRUCTIONS.txt"), "Write a memo.\n");
    }

    pub fn add_matter(&self, id: &str, met: usize, unmet: usize) {
        let criteria = (1..=met + unmet).map(|number| criterion(number, number <= met));
        self.add_matter_with(id, criteria.collect());
    }

    pub fn add_matter_with(&self, id: &str, criteria: Value) {
        let task = json!({"title": "A {{ title }}", "instructions": "Write `memo.docx` on § 4 {x}.", "work_type": "draft", "criteria": criteria});
        self.write(&format!("data/tasks/{id}/task.json"), task.to_string());
        self.write(
            &format!("data/tasks/{id}/documents/Q&A files/lease.docx"),
            docx(&paragraph("The rent is due.")),
        );
    }
}

pub fn criterion(number: usize, is_met: bool) -> Value {
    let standard = format!("{SECRET} {number}.{}", if is_met { "" } else { UNMET });
    json!({"id": format!("C-{number:03}"), "title": "A point", "match_criteria": standard})
}

pub fn paragraph(text: &str) -> String {
    format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>")
}

/// The least that is a Word file.
pub fn docx(body: &str) -> Vec<u8> {
    const SCHEMAS: &str = "http://schemas.openxmlformats.org";
    let kind = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml";
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in [
        (
            "[Content_Types].xml",
            format!(
                r#"<Types xmlns="{SCHEMAS}/package/2006/content-types"><Override PartName="/word/document.xml" ContentType="{kind}"/></Types>"#
            ),
        ),
        (
            "_rels/.rels",
            format!(
                r#"<Relationships xmlns="{SCHEMAS}/package/2006/relationships"><Relationship Id="r" Type="{SCHEMAS}/officeDocument/2006/relationships/officeDocument" Target="word/document.xml"/></Relationships>"#
            ),
        ),
        (
            "word/document.xml",
            format!(
                r#"<w:document xmlns:w="{SCHEMAS}/wordprocessingml/2006/main"><w:body>{body}</w:body></w:document>"#
            ),
        ),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A command that writes these bytes to a file.
pub fn writes(path: &str, bytes: &[u8]) -> String {
    use base64::Engine;
    format!("echo {} | base64 -d > '{path}'", base64::prelude::BASE64_STANDARD.encode(bytes))
}

/// What the judge was asked, after the work.
pub fn question(request: &Request) -> &str {
    request.prompt.rsplit(" END\n").next().unwrap()
}

/// A verdict on each rubric or criterion in the request.
pub fn judge(request: &Request) -> Reply {
    let verdicts = question(request).split("\n# ").skip(1).zip(1..).map(|(point, number)| {
        let criteria = point.lines().filter(|line| line.starts_with(char::is_numeric));
        let entries: Value =
            criteria.map(|line| json!({"passed": !line.contains(UNMET)})).collect();
        let (passed, verdict) =
            if point.contains(UNMET) { (false, "fail") } else { (true, "pass") };
        match point.starts_with("Rubric") {
            true => json!({"number": number, "criteria_results": entries, "rubric_passed": passed}),
            false => json!({"number": number, "verdict": verdict, "reasoning": "As it says."}),
        }
    });
    match &verdicts.collect::<Vec<_>>()[..] {
        [only] => Reply::say(only.to_string()),
        several => Reply::say(json!({"results": several}).to_string()),
    }
}

/// The usual script, with a solver that runs `command` and the judge above.
pub fn delivers(command: &str) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let command = command.to_owned();
    except(move |request| match request.role {
        Role::Solver if request.is_first() => Some(Reply::shell(&command)),
        Role::Solver => Some(Reply::say("DONE")),
        Role::Judge => Some(judge(request)),
        _ => None,
    })
}

/// A path among the real task files of the benchmarks, which are not part of the project.
pub fn sample(path: &str) -> PathBuf {
    let dir = std::env::var("SAMPLES_DIR").expect("SAMPLES_DIR names the folder of sample tasks");
    let path = Path::new(&dir).join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}
