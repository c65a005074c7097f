//! Writing portable indexes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use batchwell_column::{ErrorKind, Result, error};
use batchwell_store::{Portable, Recorder};

use crate::{Dataset, Open};

impl Open {
    /// Writes the indexes of some files as one portable file or object, and gives its size.
    pub fn write_index(&self, paths: &[PathBuf], place: &Path) -> Result<u64> {
        // The files need not make one dataset as they are.
        self.write_index_after(paths, place, &|_| Ok(()))
    }

    /// Like [`Open::write_index`], with the token counts that `count` makes for the files' dataset.
    pub fn write_index_with(
        &self,
        paths: &[PathBuf],
        place: &Path,
        count: impl Fn(&Dataset) -> Result<()>,
    ) -> Result<u64> {
        self.write_index_after(paths, place, &|dataset| count(&dataset?))
    }

    /// Writes the contents of several portable indexes as one, and gives its size.
    pub fn merge_indexes(&self, indexes: Vec<Vec<u8>>, place: &Path) -> Result<u64> {
        self.recording(place, &|recorder| {
            indexes.iter().try_for_each(|bytes| {
                recorder.add_portable(Arc::new(batchwell_column::Buffer::copy_of(bytes)))
            })
        })
    }

    fn write_index_after(
        &self,
        paths: &[PathBuf],
        place: &Path,
        more: &dyn Fn(Result<Dataset>) -> Result<()>,
    ) -> Result<u64> {
        self.recording(place, &|recorder| {
            // The first round builds the indexes, so that the second notes only what any later open reads.
            for open in [self.clone(), Self { recorder: Some(recorder.clone()), ..self.clone() }] {
                open.inspect(paths)?.0.into_iter().try_for_each(|file| file.map(drop))?;
                more(open.dataset(paths.to_vec()).and_then(|all| all.fingerprint().map(|_| all)))?;
            }
            Ok(())
        })
    }

    /// Writes what `record` collects to `place`, unless another kind of file is there.
    fn recording(
        &self,
        place: &Path,
        record: &dyn Fn(&Arc<Recorder>) -> Result<()>,
    ) -> Result<u64> {
        let (recorder, opener) = (Arc::new(Recorder::default()), self.opener()?);
        match opener.storage.open(place) {
            Ok(old) if old.size() > 0 && !Portable::recognises(&*old)? => {
                let (name, advice) = (old.name(), "name another place, or delete it");
                let failure = error!(Value, "{name} exists and is not a portable index; {advice}");
                return Err(failure.about_file(name));
            }
            Err(failure) if failure.kind() != ErrorKind::NotFound => return Err(failure),
            _ => {}
        }
        record(&recorder)?;
        let mut size = 0;
        opener.storage.replace(place, |file| recorder.write(file).map(|bytes| size = bytes))?;
        Ok(size)
    }
}
