//! Bytes: positioned reads of files and objects, the threads that wait for them, and index files on disk.
//!
//! ```
//! use batchwell_store::{Io, MemoryStore, Store};
//!
//! let store = MemoryStore::new("greeting", b"hello".to_vec());
//! assert_eq!(store.open(&Io::new())?.read(1..4)?, b"ell");
//! # Ok::<(), batchwell_column::Error>(())
//! ```

mod cache;
mod cpus;
mod disk_cache;
mod index;
mod io;
mod listing;
mod local;
mod memory;
mod per_process;
mod portable;
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
mod replace;
mod scoped;
mod storage;
mod store;
mod threads;
mod wait;

pub use cache::{CacheEntry, IndexCache, IndexKey};
pub use cpus::default_threads;
pub use disk_cache::DiskCache;
pub use index::{Index, IndexWriter, Region, Table, TableRef};
pub use io::Io;
pub use listing::{Listing, list_files, natural_order};
pub use local::LocalFile;
pub use memory::MemoryStore;
pub use per_process::PerProcess;
pub use portable::{Portable, Recorder};
pub use replace::replace_file;
pub use scoped::in_parallel;
pub use storage::{Storage, StorageOptions, url_of};
pub use store::{ReadAt, Store, Stream};
pub use threads::{Spawner, Task, Threads};
pub use wait::{block_on, check_interrupt, set_interrupt_check};
