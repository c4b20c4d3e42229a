//! The entries of a domain's tasks so far, in one mode.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::Entry;
use super::showcase::Showcase;
use crate::store::hash::Key;

#[derive(Default)]
pub struct Shelf<'a> {
    items: RefCell<Vec<Rc<Item<'a>>>>,
    /// Those that no task is using.
    pub(super) showcases: RefCell<Vec<Showcase>>,
}

pub struct Item<'a> {
    pub entry: Entry,
    /// Stands for this entry and all before it.
    pub digest: String,
    task_text: &'a str,
    words: OnceCell<Vec<u64>>,
}

/// The part of a shelf that one task may see.
#[derive(Clone, Copy)]
pub struct Earlier<'s, 'a> {
    pub shelf: &'s Shelf<'a>,
    pub count: usize,
}

impl<'a> Shelf<'a> {
    pub fn add(&self, entry: Entry, task_text: &'a str) {
        let mut items = self.items.borrow_mut();
        let digest = Key::of([items.last().map_or("", |last| &last.digest), &entry.id]).finish();
        items.push(Rc::new(Item { entry, digest, task_text, words: OnceCell::new() }));
    }

    pub fn so_far(&self) -> Earlier<'_, 'a> {
        Earlier { shelf: self, count: self.items.borrow().len() }
    }
}

impl<'a> Earlier<'_, 'a> {
    pub fn items(self) -> Vec<Rc<Item<'a>>> {
        self.shelf.items.borrow()[..self.count].to_vec()
    }

    /// The `most` entries whose tasks and cues have most in common with `task_text`, in their own order.
    /// A rare word counts for more than a common one, and a later entry wins a tie.
    pub fn nearest(self, task_text: &str, most: usize) -> Vec<Entry> {
        let (items, wanted) = (self.items(), words(task_text));
        let shared = |item: &Item| {
            let own =
                item.words.get_or_init(|| words(&format!("{} {}", item.task_text, item.entry.cue)));
            (
                own.iter()
                    .copied()
                    .filter(|word| wanted.binary_search(word).is_ok())
                    .collect::<Vec<_>>(),
                own.len(),
            )
        };
        let shared: Vec<_> = items.iter().map(|item| shared(item)).collect();
        let mut holders = HashMap::<u64, f64>::new();
        shared
            .iter()
            .flat_map(|(words, _)| words)
            .for_each(|word| *holders.entry(*word).or_default() += 1.0);
        let score = |(words, length): &(Vec<u64>, usize)| {
            words.iter().map(|word| (items.len() as f64 / holders[word]).ln().powi(2)).sum::<f64>()
                / (*length as f64 + 1.0).sqrt()
        };
        let mut ranked: Vec<_> = shared.iter().map(score).enumerate().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
        ranked.truncate(most);
        ranked.sort_by_key(|(position, _)| *position);
        ranked.into_iter().map(|(position, _)| items[position].entry.clone()).collect()
    }
}

/// Each once, as a hash, sorted.
fn words(text: &str) -> Vec<u64> {
    let hash = |word: &str| {
        let mut hasher = DefaultHasher::new();
        word.hash(&mut hasher);
        hasher.finish()
    };
    let text = text.to_lowercase();
    let mut words: Vec<_> = text
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(hash)
        .collect();
    words.sort_unstable();
    words.dedup();
    words
}
