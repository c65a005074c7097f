//! The least and the greatest value of a column, from the statistics in a footer.

use arrow_schema::DataType;
use batchwell_store::Io;
use parquet::file::{metadata::ParquetMetaDataReader, statistics::Statistics};

use super::{File, footer};
use crate::tables::arrow::{Member, guarded};

/// The bounds of a column of integers or times. The footer is decoded again, since few opens need its statistics.
pub(super) fn of(file: &File, member: &Member) -> Option<(i128, i128)> {
    let footer = footer(&*file.store.open(&Io::new()).ok()?).ok()?;
    let metadata = guarded(|| ParquetMetaDataReader::decode_metadata(&footer)).ok()?;
    let (leaf, mut ends) = (file.leaves_of(member).start, vec![0]);
    for group in metadata.row_groups().iter().filter(|group| group.num_rows() > 0) {
        let statistics = group.columns().get(leaf)?.statistics()?;
        if statistics.null_count_opt() == Some(group.num_rows() as u64) {
            continue;
        }
        ends.extend(match (&member.data_type, statistics) {
            (
                DataType::Int64 | DataType::Timestamp(..) | DataType::Duration(_),
                Statistics::Int64(of),
            ) => [of.min_opt()?, of.max_opt()?].map(|&end| i128::from(end)),
            (DataType::Int32 | DataType::Date32, Statistics::Int32(of)) => {
                [of.min_opt()?, of.max_opt()?].map(|&end| i128::from(end))
            }
            _ => return None,
        });
    }
    Some((*ends.iter().min()?, *ends.iter().max()?))
}
