//! The order in which rows are served: pure arithmetic, with no table of rows.
//!
//! An epoch's rows form one *sequence*. Each rank has a contiguous [`Share`] of it, and serves its
//! share through shuffled [`Window`]s. The orders for a seed are stored formats, since saved
//! states point into them: `tests/golden.rs` pins them.
//!
//! ```
//! use batchwell_order::{Epoch, Order, Split};
//!
//! let epoch = Epoch::new(10, Order::Exact, 0, 0);
//! let split = Split { ranks: 2, batch_size: 4, drop_last: false };
//! let mut rows = Vec::new();
//! for rank in 0..2 {
//!     let share = epoch.share(split, rank);
//!     (0..share.steps()).for_each(|step| rows.extend(share.rows(share.places(step))));
//! }
//! rows.sort();
//! assert_eq!(rows, (0..10).collect::<Vec<_>>());
//! ```

mod epoch;
mod key;
mod lengths;
mod locator;
pub mod mixing;
mod mixture;
mod permutation;
mod runs;
mod share;
mod window;

pub use epoch::{Epoch, Order, Resize, Split};
pub use key::Key;
pub use lengths::{Batches, ByLength};
pub use locator::Locator;
pub use mixture::{Draws, SourcePass, SourceShare};
pub use permutation::Permutation;
pub use share::Share;
pub use window::{Window, push_run};
