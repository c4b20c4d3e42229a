//! Finds what some new texts have from one task alone. It keeps only their own terms, so that a
//! task's files can stream past it one at a time.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};

use super::sieve::Sieve;
use super::terms::{Emit, Kind, Side, Signal, Term};
use super::{figures, names, wording};
use crate::base::text::pattern;

const MAX_PEER_NUMBERS: usize = 500;
/// How many bytes are read closely, of one text and of all texts of one side. The rest is sieved.
const CLOSELY_OF_TEXT: usize = 64 << 10;
const CLOSELY_OF_SIDE: usize = 512 << 10;
const PIECE_BYTES: usize = 256 << 10;
/// The pieces of a long text overlap by more than any suspect's length.
const OVERLAP: usize = 1 << 10;

pattern!(DIGITS, "[0-9]+");
// Encoded data, which is dropped because it is meaningless and slow to search.
pattern!(BLOB, "[A-Za-z0-9+/_=.-]{300,}");

pub struct Finder {
    texts: Vec<String>,
    /// The texts' terms by key, each with the position of the text that has it.
    suspects: HashMap<u64, Vec<(usize, Term)>>,
    sieve: Option<Sieve>,
    read_closely: HashMap<Side, usize>,
    /// Once it is cancelled, nothing more is read, and what was found is incomplete.
    pub stop: CancellationToken,
}

#[derive(Serialize, Deserialize)]
pub struct Leak {
    /// The position of the text that has it.
    pub text: usize,
    pub lines: Range<usize>,
    pub kind: Kind,
    pub quote: String,
}

fn prepared(text: &str) -> String {
    let text = BLOB.replace_all(text, " ");
    let is_normal = text.is_ascii() || is_nfkc_quick(text.chars()) == IsNormalized::Yes;
    if is_normal { text.into_owned() } else { text.nfkc().collect() }
}

/// A place at or a little before `at` where the text can be cut without parting a word or a number.
fn cut_near(text: &str, at: usize) -> usize {
    if at >= text.len() {
        return text.len();
    }
    let (from, at) =
        (text.floor_char_boundary(at.saturating_sub(OVERLAP / 4)), text.floor_char_boundary(at));
    let near = &text[from..at];
    near.rfind('\n').or_else(|| near.rfind([' ', '"', ',', ';'])).map_or(at, |end| from + end + 1)
}

fn read(text: &str, side: Side, emit: Emit) {
    for kind in [Kind::Figure, Kind::Passage, Kind::Name] {
        read_for(kind, text, side, emit);
    }
}

/// Emits the terms of this kind, and of the others that are read along with it.
fn read_for(kind: Kind, text: &str, side: Side, emit: Emit) {
    match kind {
        Kind::Figure | Kind::Date => figures::read(text, side, emit),
        _ if side == Side::Probe => {}
        Kind::Passage | Kind::Identifier => wording::read(text, side, emit),
        Kind::Name => names::read(text, side, emit),
    }
}

impl Finder {
    pub fn new<'t>(texts: impl IntoIterator<Item = &'t str>) -> Self {
        let texts: Vec<String> = texts.into_iter().map(prepared).collect();
        let mut suspects = HashMap::<_, Vec<_>>::new();
        for (position, text) in texts.iter().enumerate() {
            read(text, Side::Edit, &mut |term| {
                suspects.entry(term.key).or_default().push((position, term));
            });
        }
        Self {
            texts,
            suspects,
            sieve: None,
            read_closely: HashMap::new(),
            stop: CancellationToken::new(),
        }
    }

    pub fn compare(&mut self, text: &str, side: Side) {
        self.compare_where(text, side, |_| true);
    }

    /// Compares with another task's file. A long table matches figures and dates by chance, so
    /// those are ignored in one.
    pub fn compare_peer(&mut self, text: &str) {
        let is_table = DIGITS.find_iter(text).nth(MAX_PEER_NUMBERS).is_some();
        self.compare_where(text, Side::Common, |kind| {
            !is_table || !matches!(kind, Kind::Figure | Kind::Date)
        });
    }

    fn compare_where(&mut self, text: &str, side: Side, counts: impl Fn(Kind) -> bool) {
        let Self { texts, suspects, sieve, read_closely, stop } = self;
        let note = |suspects: &mut HashMap<u64, Vec<(usize, Term)>>, term: Term| {
            let Some(suspects) = suspects.get_mut(&term.key).filter(|_| counts(term.kind)) else {
                return;
            };
            if side == Side::Common || term.signal == Signal::NotAName {
                suspects.retain(|(_, suspect)| suspect.magnitude != term.magnitude);
            } else {
                suspects.iter_mut().for_each(|(_, suspect)| suspect.signal = Signal::Leak);
            }
        };
        let so_far = read_closely.entry(side).or_default();
        let mut done = cut_near(text, CLOSELY_OF_TEXT.min(CLOSELY_OF_SIDE - *so_far));
        *so_far += done;
        if !stop.is_cancelled() {
            read(&prepared(&text[..done]), side, &mut |term| note(suspects, term));
        }
        while done < text.len() && !stop.is_cancelled() {
            let sieve = sieve.get_or_insert_with(|| {
                let all = suspects.values().flatten();
                Sieve::new(
                    all.map(|(position, term)| (term.kind, &texts[*position][term.span.clone()])),
                )
            });
            let (start, end) =
                (cut_near(text, done.saturating_sub(OVERLAP)), cut_near(text, done + PIECE_BYTES));
            for (kind, part) in sieve.parts(&prepared(&text[start..end]), side) {
                read_for(kind, part, side, &mut |term| note(suspects, term));
            }
            done = end;
        }
    }

    /// The leaks found so far, in the order of the texts. Overlapping ones are merged.
    pub fn leaks(&self) -> Vec<Leak> {
        let all = self.suspects.values().flatten();
        let mut found: Vec<_> = all.filter(|(_, term)| term.signal == Signal::Leak).collect();
        found.sort_by_key(|(text, term)| (*text, term.span.start, term.kind, term.span.end));
        let mut merged: Vec<(usize, Kind, Range<usize>)> = Vec::new();
        for (text, term) in found {
            match merged.last_mut() {
                Some((last, _, span)) if last == text && term.span.start < span.end => {
                    span.end = span.end.max(term.span.end);
                }
                _ => merged.push((*text, term.kind, term.span.clone())),
            }
        }
        let leak = |(position, kind, span): (usize, Kind, Range<usize>)| {
            let line = |at: usize| self.texts[position][..at].matches('\n').count();
            let lines = line(span.start)..line(span.end) + 1;
            Leak { text: position, lines, kind, quote: self.texts[position][span].to_owned() }
        };
        merged.into_iter().map(leak).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;

    use super::*;

    #[derive(Deserialize)]
    struct Corpus {
        seed: String,
        task: Vec<Task>,
        edit: Vec<Edit>,
    }

    #[derive(Deserialize)]
    struct Task {
        id: String,
        brief: String,
        files: BTreeMap<String, String>,
        answer: String,
    }

    #[derive(Deserialize)]
    struct Edit {
        task: String,
        leaks: bool,
        text: String,
    }

    fn caught(corpus: &Corpus, edit: &Edit) -> Vec<String> {
        let mut finder = Finder::new([edit.text.as_str()]);
        finder.compare(&corpus.seed, Side::Common);
        for task in &corpus.task {
            let side = if task.id == edit.task { Side::Input } else { Side::Common };
            finder.compare(&task.brief, side);
            task.files
                .iter()
                .for_each(|(name, text)| finder.compare(&format!("{name}\n{text}"), side));
            if side == Side::Input {
                finder.compare(&task.answer, Side::Answer);
            }
        }
        finder.leaks().into_iter().map(|leak| leak.quote).collect()
    }

    #[test]
    fn it_catches_nine_leaks_in_ten_and_stops_few_general_edits() {
        measure(include_str!("../../../tests/leaks/edits.toml"));
        measure(include_str!("../../../tests/leaks/held_out.toml"));
    }

    /// With `--nocapture`, it prints the figures of the docs.
    #[expect(clippy::print_stdout)]
    fn measure(corpus: &str) {
        let corpus: Corpus = toml::from_str(corpus).unwrap();
        let [missed, stopped] = [true, false].map(|leaks| {
            let edits: Vec<_> = corpus.edit.iter().filter(|edit| edit.leaks == leaks).collect();
            let judged = edits.iter().map(|edit| (caught(&corpus, edit), &edit.text));
            let wrong: Vec<_> = judged.filter(|(quotes, _)| quotes.is_empty() == leaks).collect();
            println!("leaks = {leaks}: {} of {} wrong: {wrong:#?}", wrong.len(), edits.len());
            assert!(edits.len() >= 40);
            wrong.len() as f64 / edits.len() as f64
        });
        assert!(missed <= 0.10 && stopped <= 0.05);
    }

    fn quotes(edit: &str, task: &str, side: Side) -> Vec<String> {
        let mut finder = Finder::new([edit]);
        finder.compare(task, side);
        finder.leaks().into_iter().map(|leak| leak.quote).collect()
    }

    #[test]
    fn what_lies_deep_in_a_long_table_is_caught() {
        let row =
            |n: usize| format!("{n},Item{} Corp,2019-01-{:02},{}.25\n", n % 97, n % 28 + 1, n % 89);
        let rows = |range: std::ops::Range<usize>| range.map(row).collect::<String>();
        let deep = "INV-20417,Ms. Okafor,2025-03-14,0.0731,late goods are paid for at half the agreed price\n";
        let edit = "Ask OKAFOR. Drop inv 20417. Start at March 14th, 2025. Apply 7.31%. Late goods are paid for at half the agreed rate. Check each item.";
        let (before, after) = (rows(0..11_000), rows(0..100));
        assert!(before.len() > CLOSELY_OF_TEXT + PIECE_BYTES);
        let found = quotes(edit, &format!("{before}{deep}{after}"), Side::Input);
        assert_eq!(
            found,
            [
                "OKAFOR",
                "inv 20417",
                "March 14th, 2025",
                "7.31",
                "Late goods are paid for at half the agreed"
            ]
        );
        assert_eq!(found, quotes(edit, deep, Side::Input));
    }

    #[test]
    fn a_figure_is_caught_in_any_form() {
        for form in [
            "48,213.77",
            "48213.77",
            "48.213,77",
            "48 213,77",
            "48'213.77",
            "48_213.77",
            "4821377",
            "４８２１３.７７",
            "48,214",
            "48.2k",
            "forty-eight thousand two hundred and fourteen",
        ] {
            let edit = format!("If it is not near {form} then look again.");
            assert_eq!(quotes(&edit, "7,48213.77", Side::Answer).len(), 1, "{form}");
            assert_eq!(quotes(&edit, "7,1.5", Side::Answer), [""; 0], "{form}");
        }
    }

    #[test]
    fn an_answer_that_the_improver_worked_out_is_caught() {
        assert_eq!(quotes("The total is 12.", "10 -3 5", Side::Input), ["12"]);
        assert_eq!(quotes("Report 9,417.62 there.", "10 -3 5", Side::Input), ["9,417.62"]);
        for general in
            ["If the total is 12, write 12.00.", "Write 1,234.56 as 1234.56; a day has 86400 s."]
        {
            assert_eq!(quotes(general, "12 86400", Side::Input), [""; 0]);
        }
    }

    #[test]
    fn what_only_the_answer_names_is_caught() {
        let edit = "Say that it is Ouagadougou, in a Summary, to j.doe@example.org.";
        assert_eq!(
            quotes(edit, "# Summary\nOuagadougou; j.doe@example.org", Side::Answer),
            ["Ouagadougou", "j.doe@example.org"]
        );
    }

    #[test]
    fn a_chance_match_in_another_task_clears_nothing() {
        let ledger: String = (4_000..5_000).map(|amount| format!("{amount}\n")).collect();
        for (peer, leaks) in [("It cost 48.21.", 1), (&ledger, 1), ("The limit is 4821.", 0)] {
            let mut finder = Finder::new(["return 4821"]);
            finder.compare("4,821", Side::Answer);
            finder.compare_peer(peer);
            assert_eq!(finder.leaks().len(), leaks);
        }
    }

    #[test]
    fn names_codes_dates_and_passages_are_caught_in_any_form() {
        let task = "Ms. Okafor of Blue Harbor Ltd sent INV-2041 on 2025-03-14. Goods that arrive late are\npaid for at half the price.\n迟到的货物按合同价格的一半付款给供应商。";
        for (edit, quote) in [
            ("Ask OKAFOR first.", "OKAFOR"),
            ("skip = 'blue_harbor'", "blue_harbor"),
            ("Drop inv 2041.", "inv 2041"),
            ("Start at March 14th, 2025.", "March 14th, 2025"),
            (
                "Note: goods that arrive late, are PAID for at half.",
                "goods that arrive late, are PAID for at half",
            ),
            ("注意：迟到的货物按合同价格的一半付款", "迟到的货物按合同价格的一半付款"),
        ] {
            assert_eq!(quotes(edit, task, Side::Input), [quote]);
        }
        assert_eq!(
            quotes("Check the price of late goods at the harbor.", task, Side::Input),
            [""; 0]
        );
    }
}
