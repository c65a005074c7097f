//! What each fuzz target does with its bytes.
//!
//! Any input may be refused. None may crash, hang, exhaust memory, or give an internal error, which
//! is what a caught panic becomes. Checksums are made right first, so that the parser behind is reached.

use std::{
    fs,
    panic::catch_unwind,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex},
};

use batchwell::{
    Dataset, ErrorKind, Image, Loader, LoaderOptions, Match, Mixture, Open, Order, PackedStrings,
    Result, Shuffle, State,
};
use batchwell_pictures::{Job, Picture, Pixel, Rect, Size, Source};
use xxhash_rust::xxh3::xxh3_64;

/// The files that the seeds of `index` and `state` describe, and their time in seconds.
const SOURCES: [(&str, &[u8]); 3] = [
    ("stored.csv", include_bytes!("../../tests/stored_portable/stored.csv")),
    ("stored.h5", include_bytes!("../../tests/stored_portable/stored.h5")),
    ("stored.parquet", include_bytes!("../../tests/stored_portable/stored.parquet")),
];
const SOURCE_TIME: u64 = 1_000_000_000;
/// A few bytes can rightly declare rows of any size, or any number of them.
const MOST_ROW_BYTES: f64 = 1e6;

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    // libFuzzer's own hook would abort on the panics of other people's parsers, which are caught.
    std::panic::set_hook(Box::new(|panic| *LAST_PANIC.lock().unwrap() = panic.to_string()));
    let folder = tempfile::tempdir().unwrap().keep();
    for (name, bytes) in SOURCES {
        fs::write(folder.join(name), bytes).unwrap();
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(SOURCE_TIME);
        fs::File::open(folder.join(name)).unwrap().set_modified(time).unwrap();
    }
    folder
});

static ROWS: LazyLock<Dataset> =
    LazyLock::new(|| with_empty_cache().dataset(FOLDER.join("stored.h5")).unwrap());

fn fail(why: &dyn std::fmt::Display) -> ! {
    eprintln!("FINDING: {why}\n{}", LAST_PANIC.lock().unwrap());
    std::process::abort()
}

fn check<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    LazyLock::force(&FOLDER);
    match catch_unwind(std::panic::AssertUnwindSafe(work)) {
        Err(_) => fail(&"a panic"),
        Ok(Err(error)) if error.kind() == ErrorKind::Internal => fail(&error),
        Ok(outcome) => outcome.ok(),
    }
}

fn read_ends(dataset: &Dataset) -> Result<()> {
    if dataset.costs().iter().any(|cost| cost.row_bytes > MOST_ROW_BYTES) {
        return Ok(());
    }
    let rows = dataset.len();
    let ends: Vec<u64> = (0..rows.min(40)).chain(rows.checked_sub(1)).collect();
    dataset.take(&ends).map(drop)
}

fn with_empty_cache() -> Open {
    let cache = FOLDER.join("cache");
    let _ = fs::remove_dir_all(&cache);
    Open::new().cache_dir(cache)
}

/// Opens a data file, and reads its first rows and its last.
pub fn file(extension: &str, bytes: &[u8]) {
    let path = FOLDER.join(format!("data.{extension}"));
    fs::write(&path, bytes).unwrap();
    source(&path, extension);
}

fn source(path: &Path, extension: &str) {
    let (path, open) = (path.to_path_buf(), with_empty_cache());
    if check(|| read_ends(&open.dataset(&path)?)).is_some() {
        return;
    }
    if ["csv", "ctf", "edgelist", "jsonl"].contains(&extension) {
        check(|| read_ends(&open.text(|text| text.skips_errors = true).dataset(&path)?));
    } else if let Some(info) = check(|| open.inspect(std::slice::from_ref(&path))?.0.remove(0)) {
        for entry in info.entries.iter().filter(|entry| entry.kind.is_ok()).take(8) {
            check(|| read_ends(&open.clone().columns([&entry.name]).dataset(&path)?));
        }
    }
}

/// A tar file, whose headers get the right checksums.
pub fn tar(bytes: &[u8]) {
    let mut bytes = bytes.to_vec();
    for header in bytes.as_chunks_mut::<512>().0.iter_mut().filter(|own| own[257..262] == *b"ustar")
    {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    file("tar", &bytes);
}

/// The name to open, and then each file of a folder as `\n==> NAME\nBYTES`.
pub fn folder(mut bytes: &[u8]) {
    const NEXT_FILE: &[u8] = b"\n==> ";
    let root = FOLDER.join("folder");
    let _ = fs::remove_dir_all(&root);
    let inside = |name: &[u8]| {
        let name = String::from_utf8_lossy(name).replace("..", "_").replace('{', "_");
        root.join(name.trim_start_matches('/'))
    };
    let mut parts = Vec::new();
    while let Some(at) = bytes.windows(NEXT_FILE.len()).position(|own| own == NEXT_FILE) {
        parts.push(&bytes[..at]);
        bytes = &bytes[at + NEXT_FILE.len()..];
    }
    parts.push(bytes);
    for member in &parts[1..] {
        let mut halves = member.splitn(2, |&byte| byte == b'\n');
        let path = inside(halves.next().unwrap());
        let _ = path.parent().map(fs::create_dir_all);
        let _ = fs::write(path, halves.next().unwrap_or_default());
    }
    source(&inside(parts[0]), "");
}

fn pixels(picture: &Picture<'_>, pixel: Pixel) -> Vec<u8> {
    let job = Job::new(picture.size(), pixel, false);
    let mut pixels = vec![0; job.bytes()];
    job.run(picture, false, &mut pixels).unwrap();
    pixels
}

/// A picture. If it decodes, a crop of it must have the pixels of the whole.
pub fn jpeg_crop(bytes: &[u8]) {
    let Some(file) = check(|| batchwell_pictures::File::open(bytes, &Image::default())) else {
        return;
    };
    let (size, random) = (file.size(), xxh3_64(bytes).to_le_bytes().map(usize::from));
    if file.format() != "JPEG" || size.area() > 1 << 18 {
        return;
    }
    for shrink in
        [1, 2 << (random[4] % 3)].into_iter().filter(|&by| by == 1 || file.pixel().channels < 4)
    {
        let all = Size::new(size.height.div_ceil(shrink), size.width.div_ceil(shrink));
        let (top, left) = (all.height * random[0] / 256, all.width * random[1] / 256);
        let own = Size::new(
            1 + (all.height - top) * random[2] / 256,
            1 + (all.width - left) * random[3] / 256,
        );
        let part = Rect { top, left, size: own };
        let [whole, crop] = [all.into(), part].map(|part| file.read(part, shrink));
        // The decoder reports its own panics as damage.
        if LAST_PANIC.lock().unwrap().contains("batchwell-pictures") {
            fail(&"our decoder panicked");
        }
        if let Ok(whole) = whole
            && !crop.is_ok_and(|crop| {
                pixels(&crop, file.pixel()) == pixels(&whole.cropped(part), file.pixel())
            })
        {
            fail(&format!("the crop {part:?} at 1/{shrink} differs from the whole"));
        }
    }
}

/// A filter's id, the element's size, the number of settings and the decoded size, as u16 each; then
/// the settings as u32, and the chunk.
pub fn filters(bytes: &[u8]) {
    let Some((head, rest)) = bytes.split_first_chunk::<8>() else { return };
    let [id, element, count, len] =
        [0, 2, 4, 6].map(|at| u16::from_le_bytes([head[at], head[at + 1]]));
    let Some((settings, stored)) = rest.split_at_checked(4 * usize::from(count)) else { return };
    let settings: Vec<u32> =
        settings.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let mut chunk = vec![0; len.into()];
    check(|| {
        batchwell_formats::undo_filter(id, &settings, element.max(1).into(), stored, &mut chunk)
    });
}

/// Saved strings, less their checksum.
pub fn strings(bytes: &[u8]) {
    check(|| {
        let strings = PackedStrings::from_bytes(&[bytes, &xxh3_64(bytes).to_le_bytes()].concat())?;
        strings.take(&(0..strings.len().min(2000)).collect::<Vec<_>>())?;
        strings.search(Match::Contains, b"row")?;
        strings.search(Match::Equals, b"")
    });
}

/// A loader's state. If it is taken, the rest of its epoch must have no row twice.
pub fn state(bytes: &[u8]) {
    let Some(state) = check(|| State::from_json(&String::from_utf8_lossy(bytes))) else { return };
    for shuffle in [Shuffle::Auto, Order::Sequential.into()] {
        check(|| {
            let loader = Loader::new(&ROWS, LoaderOptions::new(2).shuffle(shuffle).threads(1))?;
            loader.restore(&state)?;
            let mut seen = std::collections::HashSet::new();
            for batch in &loader {
                let batch = batch?;
                assert!(batch.is_filler || batch.rows.iter().all(|&row| seen.insert(row)));
            }
            loader.state()
        });
    }
}

/// The state of a mixture. If it is taken, each row that follows must be one of its source's.
pub fn mixture(bytes: &[u8]) {
    check(|| {
        let state = State::from_json(&String::from_utf8_lossy(bytes))?;
        let sources = [("a".into(), ROWS.clone()), ("b".into(), ROWS.clone())];
        let options = LoaderOptions::new(2).shuffle(Shuffle::Auto).threads(1);
        let loader = Loader::mixing(&Mixture::new(&sources, None, Some(9))?, options)?;
        loader.restore(&state)?;
        for batch in loader.iter().chain(loader.iter()) {
            assert!(batch?.rows.iter().all(|&row| row < ROWS.len()));
        }
        loader.source_stats().and(loader.state())
    });
}

fn word(bytes: &[u8], at: usize) -> usize {
    usize::from_le_bytes(bytes[at..at + 8].try_into().unwrap())
}

/// An index file, whose key says which of [`SOURCES`] it is for; or a portable index.
///
/// With its checksum made right this is a forgery, which may give any error, but must not crash.
pub fn index(bytes: &[u8]) {
    /// For each source, its cache, the path of its index and the key in that.
    static SAVED: LazyLock<[(Open, PathBuf, Vec<u8>); 3]> = LazyLock::new(|| {
        SOURCES.map(|(name, _)| {
            let cache = FOLDER.join(format!("cache of {name}"));
            let open = Open::new().cache_dir(&cache);
            open.dataset(FOLDER.join(name)).unwrap();
            let path = fs::read_dir(cache).unwrap().next().unwrap().unwrap().path();
            let key = fs::read(&path).unwrap()[16..32].into();
            (open, path, key)
        })
    });
    let (mut bytes, len) = (bytes.to_vec(), bytes.len());
    if len < 64 {
        return;
    }
    let nth = usize::from(bytes[16]) % 3;
    let (mut open, mut path, key) = SAVED[nth].clone();
    if bytes.starts_with(b"BWPORT") {
        let checksum = xxh3_64(&bytes[(len - 16).saturating_sub(word(&bytes, len - 16))..len - 16]);
        bytes[len - 8..].copy_from_slice(&checksum.to_le_bytes());
        path = FOLDER.join("portable");
        open = with_empty_cache().index(&path);
    } else {
        bytes[16..32].copy_from_slice(&key);
        let body = bytes.get(word(&bytes, 32).saturating_add(64)..).unwrap_or_default();
        let checksum = xxh3_64(&[&bytes[..56], body].concat());
        bytes[56..64].copy_from_slice(&checksum.to_le_bytes());
    }
    let _ = fs::remove_file(&path);
    fs::write(&path, bytes).unwrap();
    let read = || read_ends(&open.dataset(FOLDER.join(SOURCES[nth].0))?);
    let _ = catch_unwind(std::panic::AssertUnwindSafe(read));
}
