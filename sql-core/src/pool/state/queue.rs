//! An ordered map that is fastest when used as a queue.

use std::collections::VecDeque;

/// Room for more entries than this is given back once the queue is empty.
const KEPT_CAPACITY: usize = 1024;

/// Values in the order of their keys. Adding a highest key and removing at either end take constant
/// time. Any other removal leaves a gap, so that many of them do not shift the rest each time.
pub(super) struct Queue<T> {
    /// Neither end is a gap, and at most half of the entries are.
    entries: VecDeque<(u64, Option<T>)>,
    len: usize,
}

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        let entries = VecDeque::new();
        Self { entries, len: 0 }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        let entries = self.entries.iter();
        entries.filter_map(|(key, value)| Some((*key, value.as_ref()?)))
    }

    #[inline]
    pub(super) fn first(&self) -> Option<(u64, &T)> {
        let (key, value) = self.entries.front()?;
        Some((*key, value.as_ref()?))
    }

    pub(super) fn get_mut(&mut self, key: u64) -> Option<&mut T> {
        let index = self.search(key).ok()?;
        self.entries[index].1.as_mut()
    }

    /// `key` must not be in the queue.
    #[inline]
    pub(super) fn insert(&mut self, key: u64, value: T) {
        self.len += 1;
        if self.entries.back().is_none_or(|(last, _)| *last < key) {
            return self.entries.push_back((key, Some(value)));
        }
        match self.search(key) {
            Ok(gap) => self.entries[gap].1 = Some(value),
            Err(index) => self.entries.insert(index, (key, Some(value))),
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, key: u64) -> Option<T> {
        let value = match self.entries.pop_front_if(|(first, _)| *first == key) {
            Some((_, value)) => value,
            None => {
                let index = self.search(key).ok()?;
                self.entries[index].1.take()
            }
        }?;
        self.len -= 1;
        if self.entries.len() != self.len || self.len == 0 {
            self.tidy();
        }
        Some(value)
    }

    fn search(&self, key: u64) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&key, |(key, _)| *key)
    }

    fn tidy(&mut self) {
        let is_gap = |(_, value): &mut (u64, Option<T>)| value.is_none();
        while self.entries.pop_front_if(is_gap).is_some() {}
        while self.entries.pop_back_if(is_gap).is_some() {}
        if self.entries.len() > 2 * self.len {
            self.entries.retain(|(_, value)| value.is_some());
        }
        if self.len == 0 {
            self.entries.shrink_to(KEPT_CAPACITY);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_btree_and_keeps_few_gaps() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut queue, mut model) = (Queue::new(), BTreeMap::new());
            let span = rng.u64(1..40);
            for step in 0..300 {
                let key = step / 8 + rng.u64(..span);
                assert_eq!(queue.get_mut(key), model.get_mut(&key), "seed {seed}");
                if rng.bool() || model.contains_key(&key) {
                    assert_eq!(queue.remove(key), model.remove(&key), "seed {seed}");
                } else {
                    queue.insert(key, step);
                    model.insert(key, step);
                }
                let expected = || model.iter().map(|(key, value)| (*key, value));
                assert!(queue.iter().eq(expected()), "seed {seed}");
                assert_eq!(queue.first(), expected().next(), "seed {seed}");
                assert_eq!(queue.len(), model.len(), "seed {seed}");
                assert!(queue.entries.len() <= 2 * model.len(), "seed {seed}");
            }
        }
    }
}
