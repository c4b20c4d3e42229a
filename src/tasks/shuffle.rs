//! CPython's `random.shuffle`, so that a seed gives the same order as in the paper's Python code.

use rand_mt::Mt;
use sha2::{Digest, Sha512};

pub fn with_text<T>(items: &mut [T], seed: &str) {
    with_integer(items, &text_seed(seed));
}

fn text_seed(seed: &str) -> Vec<u8> {
    [seed.as_bytes(), &Sha512::digest(seed)].concat()
}

fn generator(big_endian: &[u8]) -> Mt {
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, byte| word << 8 | u32::from(*byte));
    let mut words: Vec<u32> = big_endian.rchunks(4).map(word).collect();
    while words.len() > 1 && words.last() == Some(&0) {
        words.pop();
    }
    Mt::new_with_key(words)
}

/// `seed` is a big-endian integer.
pub fn with_integer<T>(items: &mut [T], seed: &[u8]) {
    let mut generator = generator(seed);
    for last in (1..items.len()).rev() {
        let bits = (last + 1).ilog2() + 1;
        let other = loop {
            let draw = (generator.next_u32() >> (32 - bits)) as usize;
            if draw <= last {
                break draw;
            }
        };
        items.swap(last, other);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_seed_starts_as_in_python() {
        let mut generator = generator(&text_seed("7:writing"));
        assert_eq!([(); 3].map(|()| generator.next_u32()), [583377370, 2110459445, 2336095418]);
    }
}
