//! The entries of a domain's tasks so far, in one mode.

use std::cell::{OnceCell, RefCell};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use itertools::Itertools;

use super::Entry;
use super::folder::EntryFolder;
use crate::base::store::hash::Key;

#[derive(Default)]
pub struct Catalog<'a> {
    items: RefCell<Vec<Rc<Item<'a>>>>,
    /// The folders of entries that no task is using now.
    pub(super) idle_folders: RefCell<Vec<EntryFolder>>,
}

pub struct Item<'a> {
    pub entry: Entry,
    /// A hash of this entry and all before it.
    pub digest: String,
    task_text: &'a str,
    words: OnceCell<Vec<u64>>,
}

/// The first `count` entries of a catalog, which are those that one task may see.
#[derive(Clone, Copy)]
pub struct Earlier<'s, 'a> {
    pub catalog: &'s Catalog<'a>,
    pub count: usize,
}

impl Item<'_> {
    fn words(&self) -> &[u64] {
        self.words.get_or_init(|| words(&format!("{} {}", self.task_text, self.entry.cue)))
    }
}

impl<'a> Catalog<'a> {
    pub fn add(&self, entry: Entry, task_text: &'a str) {
        let mut items = self.items.borrow_mut();
        let digest = Key::of([items.last().map_or("", |last| &last.digest), &entry.id]).finish();
        items.push(Rc::new(Item { entry, digest, task_text, words: OnceCell::new() }));
    }

    pub fn so_far(&self) -> Earlier<'_, 'a> {
        Earlier { catalog: self, count: self.items.borrow().len() }
    }
}

impl<'a> Earlier<'_, 'a> {
    pub fn items(self) -> Vec<Rc<Item<'a>>> {
        self.catalog.items.borrow()[..self.count].to_vec()
    }

    /// The `most` entries whose tasks and cues have most in common with `task_text`, in their own order.
    /// A rare word counts for more than a common one, and a later entry wins a tie.
    pub fn nearest(self, task_text: &str, most: usize) -> Vec<Entry> {
        let (items, wanted) = (self.items(), words(task_text));
        let all_words = items.iter().map(|item| item.words());
        let is_wanted = |word: &u64| wanted.binary_search(word).is_ok();
        let shared: Vec<Vec<u64>> =
            all_words.map(|own| own.iter().copied().filter(is_wanted).collect()).collect();
        let holders = shared.iter().flatten().copied().counts();
        let rarity = |word: &u64| (items.len() as f64 / holders[word] as f64).ln().powi(2);
        let scores = shared.iter().zip(&items).map(|(shared, item)| {
            shared.iter().map(rarity).sum::<f64>() / (item.words().len() as f64 + 1.0).sqrt()
        });
        let ranked = scores.enumerate().sorted_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
        let positions = ranked.take(most).map(|(position, _)| position).sorted();
        positions.map(|position| items[position].entry.clone()).collect()
    }
}

/// The hashes of a text's distinct words, sorted.
fn words(text: &str) -> Vec<u64> {
    let hash = |word: &str| BuildHasherDefault::<DefaultHasher>::new().hash_one(word);
    let text = text.to_lowercase();
    let words = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    words.map(hash).sorted_unstable().dedup().collect()
}
