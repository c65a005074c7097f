//! File formats that hold named N-dimensional arrays, and give them no further meaning.

pub(crate) mod files;
pub(crate) mod hdf5;
pub(crate) mod netcdf3;
pub(crate) mod nifti;
pub(crate) mod npy;
pub(crate) mod zarr;
