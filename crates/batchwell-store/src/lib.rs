//! This crate reads bytes from files and objects, runs the threads that wait for them, and keeps
//! index files in the cache folder.
//!
//! ```
//! use batchwell_store::{Io, MemoryStore, Store};
//!
//! let store = MemoryStore::new("greeting", b"hello".to_vec());
//! assert_eq!(store.open(&Io::new())?.read(1..4)?, b"ell");
//! # Ok::<(), batchwell_column::Error>(())
//! ```

mod cache;
mod cache_folder;
mod cached_file;
mod cpus;
mod disk_cache;
mod draft;
mod file_set;
mod index;
mod index_key;
mod io;
mod key_folder;
mod keys;
mod listing;
mod local;
mod mapping;
mod memory;
mod objects;
mod os;
mod pattern;
mod per_process;
mod portable;
mod progress;
mod read_at;
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
mod replace;
mod scoped;
mod stamp;
mod storage;
mod storage_options;
mod store;
mod threads;
mod wait;

pub use cache::{CacheEntry, IndexCache};
pub use cpus::default_threads;
pub use disk_cache::DiskCache;
pub use file_set::{Choice, FileSet};
pub use index::{Index, IndexWriter, Region, Table, TableRef};
pub use index_key::IndexKey;
pub use io::Io;
pub use key_folder::KeyFolder;
pub use keys::{Found, Wanted};
pub use listing::{Listing, natural_order};
pub use local::LocalFile;
pub use memory::MemoryStore;
pub use objects::{Manifest, Objects, OneObject, SharedIndex};
pub use os::FileExt;
pub use pattern::pattern_root;
pub use per_process::PerProcess;
pub use portable::{Portable, Recorder};
pub use progress::{ProgressBar, progress_bar, set_progress_bars};
pub use read_at::{ReadAt, Stream};
pub use replace::replace_file;
pub use scoped::in_parallel;
pub use stamp::Stamps;
pub use storage::{Storage, url_of};
pub use storage_options::StorageOptions;
pub use store::Store;
pub use threads::{Spawner, Task, Threads, interruptibly};
pub use wait::{block_on, check_interrupt, set_interrupt_check};
