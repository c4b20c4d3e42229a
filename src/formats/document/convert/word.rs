//! A Word file as Markdown, with the labels and note marks that a reader of the page would see.

use std::collections::HashMap;

use itertools::Itertools;
use office_oxide::docx::{
    BlockElement, DocxDocument, HyperlinkTarget, Paragraph, ParagraphContent, Run, RunContent,
    Table, UnderlineType, VerticalAlign,
};

use super::numbering::Numbering;
use super::package::MAX_COLUMNS;

const FOOTNOTE: &str = "^";
const ENDNOTE: &str = "endnote ";
const COMMENT: &str = "comment ";

/// The marks that open and close a stretch of text.
type Marks = Vec<(&'static str, &'static str)>;

struct Writer<'a> {
    document: &'a DocxDocument,
    numbering: Numbering<'a>,
    /// The number on the page of each note, by its kind and id.
    notes: HashMap<&'static str, HashMap<u32, usize>>,
}

pub fn text(document: &DocxDocument, numbering: Numbering) -> String {
    let mut writer = Writer { document, numbering, notes: HashMap::new() };
    let mut blocks = writer.blocks(&document.body.elements);
    for (kind, notes) in [
        (FOOTNOTE, &document.footnotes),
        (ENDNOTE, &document.endnotes),
        (COMMENT, &document.comments),
    ] {
        for note in notes {
            let text = writer.blocks(&note.content).join(" ");
            let author = note.author.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            if !text.is_empty() {
                blocks.push(format!("{}:{author} {text}", writer.note_mark(kind, note.id)));
            }
        }
    }
    let mut margins = Vec::new();
    for margin in document.headers_footers.iter().filter(|margin| margin.active) {
        let text = writer.blocks(&margin.content).join(" ");
        let line = format!("[page {}]: {text}", if margin.is_header { "header" } else { "footer" });
        if !text.is_empty() && !margins.contains(&line) {
            margins.push(line);
        }
    }
    blocks.into_iter().chain(margins).map(|block| block + "\n").join("\n")
}

impl Writer<'_> {
    fn blocks(&mut self, elements: &[BlockElement]) -> Vec<String> {
        let blocks = elements.iter().map(|element| match element {
            BlockElement::Paragraph(paragraph) => self.paragraph(paragraph),
            BlockElement::Table(table) => self.table(table),
        });
        blocks.filter(|block| !block.is_empty()).collect()
    }

    fn paragraph(&mut self, paragraph: &Paragraph) -> String {
        // A tracked deletion of a clause leaves an empty paragraph, which must not take a number.
        if paragraph.content.is_empty() {
            return String::new();
        }
        let direct = paragraph.properties.as_ref();
        let style = direct.and_then(|properties| properties.style_id.as_deref());
        let styles = self.document.styles.as_ref();
        let inherited = styles.map(|styles| styles.effective_paragraph_properties(direct));
        let properties = inherited.as_ref().or(direct);
        let item = properties.and_then(|properties| properties.numbering_ref.as_ref());
        let label =
            item.and_then(|item| Some((item.ilvl, self.numbering.next(item.num_id, item.ilvl)?)));
        let heading = (properties.and_then(|properties| properties.outline_level))
            .or_else(|| styles?.resolve_outline_level(style?))
            .filter(|level| *level < 9);

        let mut text = String::new();
        let is_run = |content: &ParagraphContent| matches!(content, ParagraphContent::Run(_));
        for group in paragraph.content.chunk_by(|a, b| is_run(a) && is_run(b)) {
            let runs = group.iter().flat_map(|content| match content {
                ParagraphContent::Run(run) => std::slice::from_ref(run),
                ParagraphContent::Hyperlink(link) => &link.runs,
            });
            let words = self.runs(runs, style);
            if let [ParagraphContent::Hyperlink(link)] = group
                && let HyperlinkTarget::External(url) = &link.target
                && **url != *words
            {
                text += &format!("[{words}]({url})");
            } else {
                text += &words;
            }
        }
        let text = text.trim();
        let opening = match (heading, &label) {
            _ if text.is_empty() => return label.map(|(_, label)| label).unwrap_or_default(),
            (Some(level), _) => "#".repeat(usize::from(level).min(5) + 1) + " ",
            (None, Some((level, _))) => "  ".repeat((*level).into()),
            (None, None) => String::new(),
        };
        format!("{opening}{}{text}", label.map(|(_, label)| label + " ").unwrap_or_default())
    }

    fn runs<'r>(&mut self, runs: impl Iterator<Item = &'r Run>, style: Option<&str>) -> String {
        // Word splits a run anywhere, even within a word.
        let mut stretches: Vec<(Marks, String)> = Vec::new();
        for run in runs {
            let Some(marks) = self.marks(run, style) else { continue };
            for content in &run.content {
                let is_words = matches!(content, RunContent::Text(_) | RunContent::Tab);
                let (marks, text) = (if is_words { &marks[..] } else { &[] }, self.piece(content));
                match stretches.last_mut().filter(|(last, _)| last == marks || text.is_empty()) {
                    Some((_, stretch)) => *stretch += &text,
                    None => stretches.push((marks.to_vec(), text)),
                }
            }
        }
        let marked = stretches.into_iter().map(|(marks, text)| match text.trim() {
            "" => text,
            core => {
                let wrap = |inner, (open, close): &(&str, &str)| format!("{open}{inner}{close}");
                text.replacen(core, &marks.iter().fold(core.to_owned(), wrap), 1)
            }
        });
        marked.collect()
    }

    /// The Markdown marks for a run's formatting, or `None` if the run is hidden.
    fn marks(&self, run: &Run, style: Option<&str>) -> Option<Marks> {
        let (styles, direct) = (self.document.styles.as_ref(), run.properties.as_ref());
        let is_hidden = match styles {
            Some(styles) => styles.effective_hidden(style, direct),
            None => direct.is_some_and(|look| look.hidden == Some(true)),
        };
        // The paragraph's style is ignored here, since it would only make every heading bold.
        let inherited = styles.map(|styles| styles.effective_run_properties(None, direct));
        let marks = inherited.as_ref().or(direct).into_iter().flat_map(|look| {
            let is_underlined =
                look.underline.as_ref().is_some_and(|line| *line != UnderlineType::None);
            [
                (look.vertical_align == Some(VerticalAlign::Superscript), ("^", "^")),
                (look.vertical_align == Some(VerticalAlign::Subscript), ("~", "~")),
                (is_underlined, ("<u>", "</u>")),
                ([look.strike, look.dstrike].contains(&Some(true)), ("~~", "~~")),
                (look.italic == Some(true), ("*", "*")),
                (look.bold == Some(true), ("**", "**")),
            ]
        });
        (!is_hidden).then(|| marks.filter(|(is_on, _)| *is_on).map(|(_, marks)| marks).collect())
    }

    fn piece(&mut self, content: &RunContent) -> String {
        match content {
            RunContent::Text(text) => text.clone(),
            RunContent::Tab => "\t".to_owned(),
            RunContent::Break(_) => "\n".to_owned(),
            RunContent::FootnoteRef(id, _) => self.note_mark(FOOTNOTE, *id),
            RunContent::EndnoteRef(id, _) => self.note_mark(ENDNOTE, *id),
            RunContent::CommentRef(id) => self.note_mark(COMMENT, *id),
            RunContent::FormField(field) => field.display_text.clone().unwrap_or_default(),
            RunContent::TextBox(blocks) => format!("\n{}\n", self.blocks(blocks).join("\n")),
            RunContent::Drawing(drawing) if drawing.shape.is_none() => {
                let inside = drawing.chart_text.iter().chain(drawing.dgm_text.iter());
                let words = drawing.description.iter().chain(inside).map(|text| format!(" {text}"));
                format!("[figure{}]", words.collect::<String>())
            }
            _ => String::new(),
        }
    }

    fn note_mark(&mut self, kind: &'static str, id: u32) -> String {
        let numbers = self.notes.entry(kind).or_default();
        let next = numbers.len() + 1;
        format!("[{kind}{}]", numbers.entry(id).or_insert(next))
    }

    fn table(&mut self, table: &Table) -> String {
        let mut rows = Vec::new();
        for row in &table.rows {
            let mut cells = Vec::new();
            for cell in &row.cells {
                let properties = cell.properties.as_ref();
                if properties.is_some_and(|properties| properties.deleted) {
                    continue;
                }
                let text = self.blocks(&cell.content).join("\n");
                cells.push(text.replace('|', "\\|").replace('\n', "<br>"));
                let span = properties.and_then(|properties| properties.grid_span).unwrap_or(1);
                cells.extend((1..span.min(MAX_COLUMNS)).map(|_| String::new()));
            }
            rows.push(cells);
        }
        // A reader of Markdown drops the cells that lie past the first row's.
        let (width, mut lines) = (rows.iter().map(Vec::len).max().unwrap_or(0), Vec::new());
        for mut cells in rows {
            cells.resize(width, String::new());
            lines.push(format!("| {} |", cells.join(" | ")));
            if lines.len() == 1 {
                lines.push("|---".repeat(width) + "|");
            }
        }
        lines.join("\n")
    }
}
