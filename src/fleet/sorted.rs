//! A sorted set for work, which nearly always comes at one end and goes at the other. There it needs
//! no search, so it reads less memory than a B-tree. A change in the middle shifts its items.

use std::{collections::VecDeque, ops::Deref};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sorted<T>(VecDeque<T>);

impl<T> Default for Sorted<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Deref for Sorted<T> {
    type Target = VecDeque<T>;

    fn deref(&self) -> &VecDeque<T> {
        &self.0
    }
}

impl<T: Ord> Sorted<T> {
    /// Adds `item` or takes it out.
    pub fn set(&mut self, item: T, member: bool) {
        match member {
            true if self.back().is_none_or(|last| *last < item) => self.0.push_back(item),
            false if self.front() == Some(&item) => drop(self.0.pop_front()),
            _ => match (self.binary_search(&item), member) {
                (Err(place), true) => self.0.insert(place, item),
                (Ok(place), false) => drop(self.0.remove(place)),
                _ => {}
            },
        }
        if self.capacity() > 4 * self.len().max(4) {
            self.0.shrink_to(2 * self.len());
        }
    }

    /// Those that are not less than `first`.
    pub fn starting_at(&self, first: &T) -> impl Iterator<Item = &T> + use<'_, T> {
        self.range(self.partition_point(|item| item < first)..)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::Sorted;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn it_holds_what_a_b_tree_would(changes in prop::collection::vec((0..40_u8, any::<bool>()), 0..200)) {
            let (mut sorted, mut tree) = (Sorted::default(), BTreeSet::new());
            for (item, member) in changes {
                sorted.set(item, member);
                let _changed = if member { tree.insert(item) } else { tree.remove(&item) };
                prop_assert!(sorted.iter().eq(&tree) && sorted.starting_at(&item).eq(tree.range(item..)));
            }
        }
    }
}
