//! Documents as text.

use std::fs;

use serde_json::json;

use crate::support::project::Ran;
use crate::support::public::{docx, paragraph, writes};
use crate::support::script::except;
use crate::support::*;

fn read(project: &Project, name: &str) -> String {
    project.harness2(&format!("read {name}")).ok().stdout
}

#[test]
fn a_word_file_keeps_its_tables_and_emphasis_and_loses_hidden_text() {
    let project = Project::empty("native", standard);
    let run = |look: &str, text: &str| {
        format!(r#"<w:r><w:rPr>{look}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>"#)
    };
    let cell = |span: u8, text: &str| {
        format!(r#"<w:tc><w:tcPr><w:gridSpan w:val="{span}"/></w:tcPr>{}</w:tc>"#, paragraph(text))
    };
    let words =
        [run("<w:b/>", "As "), run("<w:b/>", "is "), run("<w:vanish/>", "unseen"), run("", "only")];
    let rows = [cell(2, "Both") + &cell(1, "Sum"), cell(1, "a|b") + &cell(1, "") + &cell(1, "3")];
    project.write(
        "A.DOCX",
        docx(&format!(
            "<w:p>{}</w:p><w:tbl><w:tr>{}</w:tr></w:tbl>",
            words.concat(),
            rows.join("</w:tr><w:tr>")
        )),
    );
    assert_eq!(
        read(&project, "A.DOCX"),
        "**As is** only\n\n| Both |  | Sum |\n|---|---|---|\n| a\\|b |  | 3 |\n"
    );
}

#[test]
fn a_database_is_read_with_its_log_and_left_as_it_is() {
    let project = Project::empty("native", standard);
    let database = rusqlite::Connection::open(project.path("a.db")).unwrap();
    let statements = r#"PRAGMA journal_mode = wal; CREATE TABLE "a ""b"(n, note);
        WITH RECURSIVE c(n) AS (SELECT 1 UNION SELECT n + 1 FROM c WHERE n < 600)
        INSERT INTO "a ""b" SELECT n, iif(n = 1, 'x,y', NULL) FROM c;"#;
    database.execute_batch(statements).unwrap();
    let before = files_under(&project.path(""));
    let text = read(&project, "a.db");
    assert_has(&text, "## Table a \"b (600 rows, the first 500 shown)\nn,note\n1,\"x,y\"\n2,\n");
    assert!(text.starts_with("CREATE TABLE") && text.ends_with("\n500,\n"));
    assert_eq!(files_under(&project.path("")), before);
}

#[test]
fn a_notebook_shows_its_cells_and_what_they_gave() {
    let project = Project::empty("native", standard);
    let outputs = json!([{"output_type": "stream", "text": ["a\n", "b\n"]}, {"output_type": "execute_result", "data": {"text/plain": "4"}}]);
    project.write(
        "a.ipynb",
        json!({"cells": [{"cell_type": "code", "source": "2 + 2", "outputs": outputs}]})
            .to_string(),
    );
    assert_eq!(
        read(&project, "a.ipynb"),
        "## Cell 1 (code)\n\n2 + 2\n\nOutput:\na\nb\n\nOutput:\n4\n"
    );
}

#[test]
fn a_damaged_or_oversized_document_is_named_as_such() {
    let project = Project::empty("native", standard);
    for kind in ["docx", "xlsx", "xls", "pptx", "pdf", "db", "ipynb"] {
        project.write(&format!("a.{kind}"), "Only text, under another name.\n".repeat(20));
        project
            .harness2(&format!("read a.{kind}"))
            .exits(1)
            .says(&format!("`a.{kind}` cannot be read: it"));
    }
    project.write("torn.docx", docx(&(paragraph("The start.") + "<!-- the rest is lost")));
    project.harness2("read torn.docx").ok().says("This file is damaged").says("The start.");
    fs::File::create(project.path("huge.pdf")).unwrap().set_len(101 << 20).unwrap();
    project.harness2("read huge.pdf").exits(1).says("larger than 100 MB");

    let database = rusqlite::Connection::open(project.path("bomb.db")).unwrap();
    let statements = "CREATE TABLE t(n); INSERT INTO t VALUES (900000000); ALTER TABLE t ADD big AS (printf('%.*c', n, 'x'))";
    database.execute_batch(statements).unwrap();
    let ran = project.harness2("read bomb.db");
    assert!(ran.stdout.len() < 1_000);
    ran.says("memory");
}

#[test]
fn a_document_that_ends_the_converter_does_not_take_its_neighbours_along() {
    let project = Project::empty("native", standard);
    project.write("a.docx", docx(&paragraph("First.")));
    project.write("b.docx", docx(&paragraph("Last.")));
    project.write("bomb.ipynb", format!(r#"{{"cells": [{}0]}}"#, "0,".repeat(40_000_000)));
    let read = project.harness2("read --json a.docx bomb.ipynb b.docx").exits(1).json();
    assert_eq!([&read[0]["text"], &read[2]["text"]], ["First.\n", "Last.\n"]);
    assert_has(read[1]["error"].as_str().unwrap(), "more than 1 GB of memory");
}

#[test]
fn the_agent_the_improver_the_selector_and_the_judge_all_read_documents() {
    let command = format!(
        "{}; echo torn > output/b.xlsx",
        writes("output/a.docx", &docx(&paragraph("MY-REPORT")))
    );
    let mut project = Project::new(
        "native",
        except(move |request| match (request.role, request.results.len()) {
            (Role::Solver, 0) => {
                Some(Reply::call("view_file", json!({"path": "task_folder/files/in.docx"})))
            }
            (Role::Solver, 1) => Some(Reply::shell(&command)),
            (Role::Composer, 0) => Some(Reply::shell(
                "cat context/deliverables/base1/*.txt context/pool/inv1/produced.md",
            )),
            _ => None,
        }),
    );
    project.write("custom_tasks/books/a/files/in.docx", docx(&paragraph("THE-INPUT")));
    fs::remove_file(project.path("custom_tasks/books/a/check.py")).unwrap();
    project.set("HARNESS2_JUDGE_MODEL", "mock/judge").run("--k 2").ok();
    assert_eq!(project.scores(), [0.8]);
    let seen = |role| project.model.of(role).pop().unwrap();
    assert_has(&seen(Role::Solver).results[0], "THE-INPUT");
    assert_eq!(seen(Role::Composer).last_result().matches("MY-REPORT").count(), 2);
    assert_has(seen(Role::Selector).last_result(), "MY-REPORT");
    for part in [
        "=== in.docx ===\nTHE-INPUT",
        "=== a.docx ===\nMY-REPORT",
        "=== b.xlsx ===\n(this file cannot be read",
    ] {
        assert_has(&seen(Role::Judge).prompt, part);
    }
}

#[test]
#[ignore = "needs Pandoc and the tasks' Python environment"]
fn dates_formulas_footnotes_numbers_and_slides_come_through() {
    let project = Project::empty("native", standard);
    let script = "import datetime, openpyxl, pptx\n\
        book = openpyxl.Workbook(); sheet = book.active\n\
        sheet.append([datetime.date(2026, 3, 1), 123456789.47, 0.125, '=B1*C1'])\n\
        sheet['B1'].number_format = '$#,##0'; sheet['C1'].number_format = '0.0%'; book.save('a.xlsx')\n\
        deck = pptx.Presentation(); slide = deck.slides.add_slide(deck.slide_layouts[5])\n\
        slide.shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = 'In a table'\n\
        slide.notes_slide.notes_text_frame.text = 'Said aloud'; deck.save('a.pptx')";
    Ran::from(
        project.command(tool("task-python/bin/python3")).args(["-c", script]).output().unwrap(),
    )
    .ok();
    assert_has(
        &read(&project, "a.xlsx"),
        "1 | 2026-03-01 | $123,456,789 (123456789.47) | 12.5% | [=B1*C1]",
    );
    project.harness2("read a.pptx").ok().says("# Slide 1").says("In a table").says("Said aloud");

    project.write(
        "a.md",
        "iv. Rent[^1]\n    (a) monthly\n    (b) in advance\n\n[^1]: See the lease.\n",
    );
    Ran::from(
        project
            .command(tool("converters/bin/pandoc"))
            .args(["a.md", "-o", "a.docx"])
            .output()
            .unwrap(),
    )
    .ok();
    let text = read(&project, "a.docx");
    assert_has(&text, "iv. Rent[^1]\n\n  (a) monthly\n\n  (b) in advance\n\n[^1]: See the lease.");

    let script = "import docx\nfile = docx.Document()\n\
        for text in ('Kept', 'Struck', 'Last'): file.add_paragraph(text, style='List Number')\n\
        run = file.paragraphs[1].runs[0]._r; struck = docx.oxml.OxmlElement('w:del')\n\
        run.addprevious(struck); struck.append(run); file.save('b.docx')";
    Ran::from(
        project.command(tool("task-python/bin/python3")).args(["-c", script]).output().unwrap(),
    )
    .ok();
    assert_eq!(read(&project, "b.docx"), "1. Kept\n\n2. Last\n");
}

#[test]
#[ignore = "needs Pandoc, Poppler and other projects' test files"]
fn nearly_every_word_that_other_readers_find_is_found() {
    let project = Project::empty("native", standard);
    let mut measure = project.command(tool("python/bin/python"));
    measure.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/documents/recall.py"));
    let recall =
        Ran::from(measure.arg(env!("CARGO_BIN_EXE_harness2")).arg(tool("")).output().unwrap())
            .ok()
            .json();
    for kind in ["docx", "pptx", "xlsx", "xls", "pdf"] {
        assert!(recall[kind]["recall"].as_f64().unwrap() >= 0.99, "{recall:#}");
        assert_eq!(recall[kind]["crashes"], 0);
    }
}

#[test]
#[ignore = "needs LibreOffice and other projects' test files"]
fn nearly_every_cell_reads_as_libreoffice_shows_it() {
    let mut project = Project::empty("native", standard);
    let mut measure = project.set("LANG", "C.UTF-8").command(tool("python/bin/python"));
    measure.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/documents/cells.py"));
    let found =
        Ran::from(measure.arg(env!("CARGO_BIN_EXE_harness2")).arg(tool("")).output().unwrap())
            .ok()
            .json();
    assert!(
        found["agreement"].as_f64().unwrap() >= 0.99 && found["cells"].as_u64().unwrap() > 10_000,
        "{found}"
    );
}

#[test]
fn a_figure_in_a_word_table_stays_under_its_heading() {
    let project = Project::empty("native", standard);
    let cell = |properties: &str, text: &str| {
        format!("<w:tc><w:tcPr>{properties}</w:tcPr>{}</w:tc>", paragraph(text))
    };
    let rows = [
        cell("", "Item") + &cell("", "2025"),
        cell("<w:vMerge w:val=\"restart\"/>", "Rent") + &cell("", "1") + &cell("", "2"),
        cell("<w:vMerge/>", "") + &cell("", "3") + &cell("", "4"),
        "<w:trPr><w:gridBefore w:val=\"2\"/></w:trPr>".to_owned() + &cell("", "5"),
        cell("<w:gridSpan w:val=\"2\"/>", "Total") + &cell("", "11"),
    ];
    project.write(
        "a.docx",
        docx(&format!("<w:tbl><w:tr>{}</w:tr></w:tbl>", rows.join("</w:tr><w:tr>"))),
    );
    let table = "| Item | 2025 |  |\n|---|---|---|\n| Rent | 1 | 2 |\n|  | 3 | 4 |\n|  |  | 5 |\n| Total |  | 11 |\n";
    assert_eq!(read(&project, "a.docx"), table);
}

#[test]
#[ignore = "needs Pandoc and the tasks' Python environment"]
fn equations_raised_figures_and_merged_cells_keep_their_meaning() {
    let project = Project::empty("native", standard);
    project.write("a.md", "Take $3\\frac{1}{2} + \\sqrt{16} \\cdot 10^{3}$ and 10^6^ or 101~2~.\n");
    for file in ["a.docx", "a.pptx"] {
        Ran::from(
            project
                .command(tool("converters/bin/pandoc"))
                .args(["a.md", "-o", file])
                .output()
                .unwrap(),
        )
        .ok();
        let text = read(&project, file).replace('\\', "");
        ["3 1/2+sqrt(16)⋅10^3", "10^6^ or 101~2~"].iter().for_each(|part| assert_has(&text, part));
    }
    let script = "import openpyxl, pptx\n\
        deck = pptx.Presentation(); table = deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_table(3, 3, 0, 0, 9, 9).table\n\
        table.cell(1, 0).merge(table.cell(2, 1))\n\
        for place, text in {(0, 0): 'A', (0, 1): 'B', (0, 2): 'C', (1, 0): 'Rent', (1, 2): '1', (2, 2): '2'}.items(): table.cell(*place).text = text\n\
        deck.save('b.pptx')\n\
        book = openpyxl.Workbook(); book.active['B1'] = 'Both'; book.active.merge_cells('B1:C1'); book.save('b.xlsx')";
    Ran::from(
        project.command(tool("task-python/bin/python3")).args(["-c", script]).output().unwrap(),
    )
    .ok();
    assert_has(&read(&project, "b.pptx").replace(' ', ""), "|Rent||1|\n|||2|");
    assert_has(&read(&project, "b.xlsx"), "[merged: B1:C1]");
}
