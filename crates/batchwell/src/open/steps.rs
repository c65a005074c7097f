//! Takes arrays of trajectories by steps from one file, with a row for each step.

use batchwell_column::{Result, ensure, error, text};
use batchwell_engine::{ColumnOf, Repeated, Scanner};
use batchwell_formats::{Contents, Entry};

use super::columns::Names;

/// The numbers of trajectories and of steps in the largest of these arrays.
fn lengths<'a>(entries: impl Iterator<Item = &'a Entry>) -> Result<[u64; 2]> {
    let size = |entry: &&Entry| entry.shape.iter().fold(1u64, |all, &len| all.saturating_mul(len));
    let largest = entries.filter(|entry| entry.shape.len() >= 2).max_by_key(size);
    largest.map(|entry| [entry.shape[0], entry.shape[1]]).ok_or_else(|| {
        error!(
            Value,
            suggest = ["rows"],
            "rows=\"steps\" needs an array of the shape (trajectories, steps, ...)"
        )
    })
}

/// Every array that has the trajectories and steps of the largest.
pub(super) fn defaults(contents: &dyn Contents) -> Result<Names> {
    let entries = contents.entries();
    let lengths = lengths(entries.iter())?;
    let fitting = entries.into_iter().filter(|entry| entry.shape.starts_with(&lengths));
    Ok(fitting.map(|entry| (entry.name.clone(), entry.name)).collect())
}

/// The columns, and the steps of a trajectory. An array with a value for each trajectory repeats it.
pub(super) fn columns(contents: &dyn Contents, names: &Names) -> Result<(Vec<ColumnOf>, u64)> {
    let shape = |(_, stored): &(String, String)| Ok(contents.array(stored)?.shape().to_vec());
    let shapes = names.iter().map(shape).collect::<Result<Vec<_>>>()?;
    let [trajectories, steps] =
        match shapes.iter().filter(|shape| shape.len() >= 2).max_by_key(|shape| shape.len()) {
            Some(shape) => [shape[0], shape[1]],
            None => lengths(contents.entries().iter())?,
        };
    let column = |((name, stored), shape): (&(String, String), &Vec<u64>)| {
        if shape[..] == [trajectories] {
            let each = contents.whole(stored)?.0.renamed(name);
            let counts = std::iter::repeat_n(steps, trajectories as usize);
            return Ok(Repeated::column(each.field.clone(), Scanner::all(&each.alone()?)?, counts));
        }
        ensure!(
            shape.starts_with(&[trajectories, steps]),
            Value,
            suggest = ["columns"],
            "{stored:?} has the shape {}, and the other columns have {trajectories} trajectories of {steps} steps; leave it out of columns=",
            text::shape(shape)
        );
        Ok(contents.steps(stored)?.renamed(name))
    };
    Ok((names.iter().zip(&shapes).map(column).collect::<Result<_>>()?, steps))
}
