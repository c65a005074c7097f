//! From text to token ids, and from documents to rows of one length.

mod documents;
mod kept;
mod layout;
mod options;
mod packed;
mod tokenized;

use std::sync::Arc;

use batchwell_column::{Cast, DType, Kind, Result, ensure};
use batchwell_engine::{ColumnOf, Reader, Scanner, Subset};
use batchwell_tokens::Tokenizer;
pub use options::{ChatOptions, PackOptions, Packing, TokenOptions};
use tokenized::{SKIPPING_ADVICE, Tokenized, holds_lists};

use crate::{
    Dataset,
    dataset::{Counts, Origin, Table},
};

const INPUT_IDS: &str = "input_ids";
const TOOLS: &str = "tools";
const LABELS: &str = "labels";
/// The label that PyTorch's losses leave out.
const IGNORED: i32 = -100;

/// An integer column as `dtype`. A value that does not fit is an error when it is read.
fn cast(column: ColumnOf, dtype: DType) -> Result<ColumnOf> {
    let conversion = Cast::exact(column.field.kind.dtype().unwrap_or(dtype), dtype)?;
    let field = column.field.with_kind(column.field.kind.with_dtype(dtype));
    Ok(column.converted(&conversion, field))
}

/// Whether the parts of each column have the same numbers of rows.
fn are_cut_alike(parts: &[Vec<ColumnOf>]) -> bool {
    parts.iter().all(|own| own.iter().map(ColumnOf::rows).eq(parts[0].iter().map(ColumnOf::rows)))
}

fn noted(dataset: Dataset, warning: Option<String>) -> Dataset {
    warning.into_iter().fold(dataset, Dataset::noting)
}

impl Dataset {
    fn tokenized(&self, tokenizer: &Tokenizer, options: &TokenOptions) -> Result<Tokenized> {
        let text = self.column(&options.column).map_err(|failure| failure.at("column="));
        let text = text.map_err(|failure| failure.suggesting(&["column"]))?;
        let takes_tools =
            options.chat.as_ref().is_some_and(|chat| !chat.variables.contains_key(TOOLS));
        let tools =
            self.column(TOOLS).ok().filter(|tools| takes_tools && holds_lists(&tools.field));
        Tokenized::new([text].into_iter().chain(tools).cloned().collect(), tokenizer, options)
    }

    /// A view without the rows that [`Dataset::tokenize`] would fail on, and a note of their number.
    /// Finding them saves the token counts.
    fn tokenizable(&self, tokenizer: &Tokenizer, options: &TokenOptions) -> Result<Self> {
        let column = ColumnOf::only(self.tokenized(tokenizer, options)?);
        let failed = self.failing_rows(&column.parts()?)?;
        let is_kept: Vec<bool> =
            self.source_rows().map(|row| failed.binary_search(&row).is_err()).collect();
        let Some(first) = is_kept.iter().position(|is_kept| !is_kept) else {
            return Ok(self.clone());
        };
        let kept = self.masked(&is_kept)?;
        let reader = Subset::of(column.alone()?, self.selection());
        let cause = Scanner::default().read(&reader, first as u64..first as u64 + 1).err();
        let cause = cause
            .map(|failure| failure.to_string().replace(SKIPPING_ADVICE, ""))
            .unwrap_or_default();
        ensure!(!kept.is_empty(), Value, "no row can be tokenised: {cause}");
        let (count, all) = (self.len() - kept.len(), self.len());
        Ok(kept.noting(format!(
            "{count} of {all} rows cannot be tokenised and are left out, such as {cause}"
        )))
    }

    /// Saves the token counts ahead of a job. Returns the number of tokens, and a warning if some rows
    /// cannot be tokenised, which the job must then leave out.
    pub fn save_token_counts(
        &self,
        tokenizer: &Tokenizer,
        options: &TokenOptions,
    ) -> Result<(u64, Option<String>)> {
        let rows = self.tokenizable(tokenizer, options)?;
        let parts = ColumnOf::only(rows.tokenized(tokenizer, options)?).parts()?;
        Ok((Counts::new(&rows, &parts)?.total(), rows.note().map(String::from)))
    }

    /// A view in which a column of text or of conversations is replaced by the ragged column
    /// `input_ids`. Conversations also give `labels`. Rows are tokenised as they are read.
    pub fn tokenize(&self, tokenizer: &Tokenizer, options: &TokenOptions) -> Result<Self> {
        if options.skips_errors {
            let rows = self.tokenizable(tokenizer, options)?;
            let ids =
                rows.tokenize(tokenizer, &TokenOptions { skips_errors: false, ..options.clone() })?;
            return Ok(noted(
                ids,
                rows.note().filter(|_| rows.len() < self.len()).map(String::from),
            ));
        }
        let tokenized = self.tokenized(tokenizer, options)?;
        let (reader, warning): (Reader, _) = match options.keep_tokens {
            true => kept::keep(self, tokenized)?,
            false => (Arc::new(tokenized), None),
        };
        let ids = ColumnOf::all(&reader).into_iter().map(|column| cast(column, DType::I64));
        let mut columns = self.table().columns.clone();
        let place = match columns.iter().position(|column| column.field.name == options.column) {
            Some(place) => place..place + 1,
            None => columns.len()..columns.len(),
        };
        columns.splice(place, ids.collect::<Result<Vec<_>>>()?);
        Ok(noted(
            Self::new(Table { columns, ..self.table().clone() }, self.selection().clone())?,
            warning,
        ))
    }

    fn token_column(&self, name: &str) -> Result<ColumnOf> {
        let column = self.column(name)?;
        let holds_ids = matches!(&column.field.kind, Kind::Ragged(item)
            if matches!(&**item, Kind::Dense(dtype, shape) if dtype.is_integer() && shape.is_empty()));
        ensure!(
            holds_ids,
            Type,
            "{name:?} must be a list of integers in each row, as tokenize() makes it, but it is {}",
            column.field.type_name()
        );
        Ok(column.clone())
    }

    /// The number of tokens in `input_ids`. The first call reads each file and saves its counts.
    pub fn count_tokens(&self) -> Result<u64> {
        Ok(Counts::new(self, &self.token_column(INPUT_IDS)?.parts()?)?.total())
    }

    /// A view whose rows all have one number of tokens, from the documents in `input_ids`.
    ///
    /// Its columns are `input_ids`, `position_ids`, `document_ids` and `labels`.
    pub fn pack_tokens(&self, options: &PackOptions) -> Result<Self> {
        options.check()?;
        let mut columns = vec![self.token_column(INPUT_IDS)?];
        if self.fields().iter().any(|field| field.name == LABELS) {
            columns.push(self.token_column(LABELS)?);
        }
        let documents = documents::Documents::new(self, &columns)?;
        let warning = documents.counts.warning.clone();
        let reader: Reader = Arc::new(packed::Packed::new(self, documents, options)?);
        let origin = Origin { is_recut: options.how == Packing::Stream, ..Origin::of_both([self]) };
        Ok(noted(Self::new(Table::new(ColumnOf::all(&reader), origin), None)?, warning))
    }
}
