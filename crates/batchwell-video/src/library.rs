//! Finds libavcodec, and declares the few of its functions and fields that are used.

use std::{
    ffi::{c_char, c_int, c_uint, c_void},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use batchwell_column::{Result, ensure, error};

/// The major versions of libavcodec and libavutil in FFmpeg 8, whose structs are declared here.
const VERSIONS: [c_uint; 2] = [62, 60];
const ADVICE: &str = "run `pip install 'batchwell[video]'`, or set BATCHWELL_FFMPEG to the folder with the libraries of FFmpeg 8";

static FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// The first fields of `AVPacket`.
#[repr(C)]
pub(crate) struct Packet {
    buffer: *mut c_void,
    pub(crate) pts: i64,
    dts: i64,
    pub(crate) data: *mut u8,
}

/// The first fields of `AVCodecParameters`.
#[repr(C)]
pub(crate) struct Parameters {
    kind_and_tags: [c_int; 3],
    pub(crate) extradata: *mut u8,
    pub(crate) extradata_size: c_int,
}

/// The first fields of `AVFrame`. Those that are not used are bytes.
#[repr(C)]
pub(crate) struct RawFrame {
    pub(crate) data: [*const u8; 8],
    pub(crate) linesize: [c_int; 8],
    extended_data: *mut c_void,
    pub(crate) width: c_int,
    pub(crate) height: c_int,
    nb_samples: c_int,
    pub(crate) format: c_int,
    before_pts: [u8; 16],
    pub(crate) pts: i64,
    before_flags: [u8; 132],
    pub(crate) flags: c_int,
    pub(crate) color_range: c_int,
    primaries_and_transfer: [c_int; 2],
    pub(crate) colorspace: c_int,
    pub(crate) chroma_location: c_int,
    before_error_flags: [u8; 20],
    pub(crate) decode_error_flags: c_int,
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(crate) struct Library {
            $(pub(crate) $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn of(loaded: libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: These are the signatures in FFmpeg's headers, and the library outlives the pointers.
                unsafe { Ok(Self { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded }) }
            }
        }
    };
}

functions! {
    avcodec_version() -> c_uint;
    avutil_version() -> c_uint;
    avcodec_find_decoder_by_name(*const c_char) -> *const c_void;
    avcodec_alloc_context3(*const c_void) -> *mut c_void;
    avcodec_free_context(*mut *mut c_void);
    avcodec_parameters_alloc() -> *mut Parameters;
    avcodec_parameters_free(*mut *mut Parameters);
    avcodec_parameters_from_context(*mut Parameters, *const c_void) -> c_int;
    avcodec_parameters_to_context(*mut c_void, *const Parameters) -> c_int;
    avcodec_open2(*mut c_void, *const c_void, *mut c_void) -> c_int;
    avcodec_send_packet(*mut c_void, *const Packet) -> c_int;
    avcodec_receive_frame(*mut c_void, *mut RawFrame) -> c_int;
    avcodec_flush_buffers(*mut c_void);
    av_packet_alloc() -> *mut Packet;
    av_packet_free(*mut *mut Packet);
    av_new_packet(*mut Packet, c_int) -> c_int;
    av_packet_unref(*mut Packet);
    av_frame_alloc() -> *mut RawFrame;
    av_frame_free(*mut *mut RawFrame);
    av_frame_unref(*mut RawFrame);
    av_mallocz(usize) -> *mut u8;
    av_opt_set(*mut c_void, *const c_char, *const c_char, c_int) -> c_int;
    av_get_pix_fmt_name(c_int) -> *const c_char;
    av_strerror(c_int, *mut c_char, usize) -> c_int;
}

/// Names a folder with FFmpeg's libraries, such as that of PyAV's wheel. Only the first call counts.
///
/// `BATCHWELL_FFMPEG` takes precedence. With neither, the system's libraries are used.
pub fn set_ffmpeg_folder(folder: impl Into<PathBuf>) {
    FOLDER.get_or_init(|| folder.into());
}

/// Wheels add a digest to the names of their libraries.
fn file_in(folder: &Path) -> Option<PathBuf> {
    let is_it = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("libavcodec") && (name.contains(".so") || name.ends_with(".dylib"))
    };
    folder.read_dir().ok()?.filter_map(|entry| Some(entry.ok()?.path())).filter(is_it).max()
}

fn load() -> Result<Library> {
    let file =
        match std::env::var_os("BATCHWELL_FFMPEG").map(PathBuf::from).or(FOLDER.get().cloned()) {
            Some(folder) => file_in(&folder).unwrap_or(folder.join("libavcodec.so")),
            None if cfg!(target_os = "macos") => format!("libavcodec.{}.dylib", VERSIONS[0]).into(),
            None => format!("libavcodec.so.{}", VERSIONS[0]).into(),
        };
    // SAFETY: Loading libavcodec runs no code that has conditions.
    let library =
        unsafe { libloading::Library::new(&file) }.and_then(Library::of).map_err(|_| {
            error!(
                Io,
                "decoding video needs FFmpeg's libraries, and {} could not be loaded; {ADVICE}",
                file.display()
            )
        })?;
    // SAFETY: These take no arguments in any version.
    let found = unsafe { [(library.avcodec_version)() >> 16, (library.avutil_version)() >> 16] };
    ensure!(
        found == VERSIONS,
        Io,
        "decoding video needs version {} of libavcodec, and {} has version {}; {ADVICE}",
        VERSIONS[0],
        file.display(),
        found[0]
    );
    Ok(library)
}

pub(crate) fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Library> = OnceLock::new();
    match LIBRARY.get() {
        Some(library) => Ok(library),
        None => load().map(|library| LIBRARY.get_or_init(|| library)),
    }
}
