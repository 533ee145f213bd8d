//! The page and depth limits of a pass.

use serde::{Deserialize, Serialize};

/// The limits that apply to each pass. The serde form is the store's format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    pub pages: Option<u64>,
    pub pages_per_host: Option<u64>,
    pub depth: Option<u32>,
}

impl Budget {
    /// Whether any limit of `earlier` has been raised or removed.
    pub fn exceeds(&self, earlier: &Self) -> bool {
        fn is_raised<N: Ord + Copy>(now: Option<N>, earlier: Option<N>) -> bool {
            earlier.is_some_and(|earlier| now.is_none_or(|now| now > earlier))
        }
        is_raised(self.pages, earlier.pages)
            || is_raised(self.pages_per_host, earlier.pages_per_host)
            || is_raised(self.depth, earlier.depth)
    }
}
