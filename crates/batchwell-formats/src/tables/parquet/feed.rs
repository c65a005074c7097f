//! Gives the `parquet` crate's reader the schema of one column, and just the pages that were fetched.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use arrow_schema::{DataType, FieldRef, Fields};
use batchwell_column::Result;
use parquet::{
    arrow::{FieldLevels, ProjectionMask, arrow_reader::RowGroups, parquet_to_arrow_field_levels},
    basic::Repetition,
    column::page::{Page, PageIterator, PageMetadata, PageReader},
    errors::ParquetError,
    file::metadata::{ParquetMetaData, RowGroupMetaData},
    schema::types::{SchemaDescriptor, Type, TypePtr},
};

use super::File;
use crate::tables::arrow::{Member, guarded};

/// A field without the members of its structs that `path` does not lead through, and how many steps
/// of the path that covers.
fn pruned(
    stored: &TypePtr,
    field: &FieldRef,
    path: &[usize],
) -> Result<(TypePtr, FieldRef, usize), ParquetError> {
    let (DataType::Struct(members), Some((&position, rest))) =
        (field.data_type(), path.split_first())
    else {
        return Ok((stored.clone(), field.clone(), 0));
    };
    let (child, member, depth) = pruned(&stored.get_fields()[position], &members[position], rest)?;
    let about = stored.get_basic_info();
    let repetition = if about.has_repetition() { about.repetition() } else { Repetition::REQUIRED };
    let group = Type::group_type_builder(about.name()).with_repetition(repetition);
    let field = (**field).clone().with_data_type(DataType::Struct([member].into()));
    Ok((group.with_fields(vec![child]).build()?.into(), field.into(), depth + 1))
}

/// How the `leaves` of `member` nest, and the file's number for the leaf that this counts as 0. It
/// leaves the other columns out, since a pass over them for each column would take quadratic time.
pub(super) fn levels(
    file: &File,
    member: &Member,
    leaves: Range<usize>,
) -> Result<(FieldLevels, usize)> {
    guarded(|| {
        let (root, top) = (file.metadata.file_metadata().schema(), member.path[0]);
        let (stored, field, depth) =
            pruned(&root.get_fields()[top], &file.fields[top], &member.path[1..])?;
        let root = Type::group_type_builder(root.name()).with_fields(vec![stored]).build()?;
        let schema = SchemaDescriptor::new(Arc::new(root));
        let first = file.first_leaves[&member.path[..=depth]];
        let mask = ProjectionMask::leaves(&schema, leaves.map(|leaf| leaf - first));
        parquet_to_arrow_field_levels(&schema, mask, Some(&Fields::from([field])))
            .map(|levels| (levels, first))
    })
}

/// The pages of one leaf as the crate's reader sees them. Those that are not here pass for one to skip.
#[derive(Clone)]
pub(super) struct Pages {
    pub(super) dictionary: Option<Page>,
    pub(super) rows_before: usize,
    pub(super) data: VecDeque<Page>,
}

impl Iterator for Pages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        match self.dictionary.take() {
            None if self.rows_before > 0 => {
                Err(ParquetError::General("a page is needed that was not fetched".into()))
            }
            dictionary => Ok(dictionary.or_else(|| self.data.pop_front())),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        let (is_dict, num_rows) =
            (self.dictionary.is_some(), Some(self.rows_before).filter(|&rows| rows > 0));
        let num_levels = self.data.front().map(|page| page.num_values() as usize);
        Ok((is_dict || num_levels.is_some()).then_some(PageMetadata {
            num_rows,
            num_levels,
            is_dict,
        }))
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        if self.dictionary.take().is_none() && std::mem::take(&mut self.rows_before) == 0 {
            self.data.pop_front();
        }
        Ok(())
    }
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(|pages| Ok(Box::new(pages) as _))
    }
}

impl PageIterator for OneChunk {}

/// A row group, with the pages of each leaf of the schema that [`levels`] made.
pub(super) struct Group<'a> {
    pub(super) metadata: &'a ParquetMetaData,
    pub(super) group: usize,
    pub(super) pages: Vec<(usize, Pages)>,
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.metadata.row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        Ok(Box::new(OneChunk(
            self.pages.iter().find(|(known, _)| *known == leaf).map(|(_, pages)| pages.clone()),
        )))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata.row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}
