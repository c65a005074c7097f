//! What reading a column costs. The choice of shuffle and the memory budget rest on it.

/// The sizes and row boundaries of one column.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Cost {
    /// Mean bytes in a row as it is served.
    pub row_bytes: f64,
    /// Mean bytes that a row takes in a shuffle window, when it comes in a run of rows.
    pub buffered_bytes: f64,
    /// What each run of rows takes in a shuffle window beyond that, for the rows around it.
    pub halo_bytes: f64,
    /// How many times larger than the mean the rows are, where the largest lie together.
    pub peak: f64,
    /// Decoded bytes of all the blocks that hold the column.
    pub decoded_bytes: f64,
    /// The part of those that only says where rows are, such as row pointers. It is always kept.
    pub lookup_bytes: f64,
    /// Reading one row costs as much as reading this many neighbours.
    pub block_rows: u64,
    /// Decoded bytes of the blocks under one row.
    pub band_bytes: f64,
    /// Whether blocks must be decoded whole. Otherwise any bytes of them can be read alone.
    pub encoded: bool,
    /// Whether every multiple of `block_rows` is a block boundary.
    pub aligned: bool,
    /// Whether neighbouring rows lie anywhere in the blocks, so that only keeping those helps.
    pub is_scattered: bool,
    /// The files or episodes that it is joined from. A read has a cost for each one that it touches.
    pub parts: u64,
    /// What blocks share, and must be read with them unless it is cached.
    pub dictionaries: Dictionaries,
    /// For a compressed stream, what `block_rows` would be in an unpacked copy. Reading the rows in
    /// order costs no more than that, since the decoder goes on where it was.
    pub unpacked_block_rows: Option<u64>,
}

/// The dictionaries of a column. Each serves some consecutive blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Dictionaries {
    /// How many there are.
    pub count: u64,
    /// Their decoded bytes, which [`Cost::lookup_bytes`] includes.
    pub bytes: f64,
    /// The fraction of the rows that need one.
    pub row_share: f64,
}

/// Finds [`Cost::peak`] from the sizes of rows, in order.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Peak {
    rows: u64,
    bytes: f64,
    highest: f64,
}

impl Peak {
    /// Less than this cannot strain a budget, however large its rows are.
    const STRETCH_BYTES: f64 = 1024.0 * 1024.0;

    /// Adds the next rows, and the bytes of them all.
    #[inline]
    pub fn add(&mut self, rows: u64, bytes: f64) {
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + bytes);
        if self.bytes >= Self::STRETCH_BYTES {
            *self = Self {
                highest: self.highest.max(self.bytes / self.rows as f64),
                ..Self::default()
            };
        }
    }

    /// The peak, for rows of this mean size.
    pub fn over(&self, row_bytes: f64) -> f64 {
        (self.highest / row_bytes.max(1.0)).max(1.0)
    }
}

impl Cost {
    /// A column that is computed, or already in memory.
    pub fn free(row_bytes: f64) -> Self {
        Self {
            row_bytes,
            buffered_bytes: row_bytes,
            halo_bytes: 0.0,
            peak: 1.0,
            decoded_bytes: 0.0,
            lookup_bytes: 0.0,
            block_rows: 1,
            band_bytes: 0.0,
            encoded: false,
            aligned: true,
            is_scattered: false,
            parts: 1,
            dictionaries: Dictionaries::default(),
            unpacked_block_rows: None,
        }
    }

    /// The cost if any compressed stream is read in order, or from an unpacked copy.
    pub fn unpacked(self) -> Self {
        let block_rows = self.block_rows.min(self.unpacked_block_rows.unwrap_or(u64::MAX));
        let band_bytes = self.band_bytes * block_rows as f64 / self.block_rows as f64;
        Self { block_rows, band_bytes, ..self }
    }

    /// The cost of parts laid end to end, each given with its number of rows.
    pub fn end_to_end(parts: &[(u64, Self)]) -> Self {
        let filled: Vec<&(u64, Self)> = parts.iter().filter(|(rows, _)| *rows > 0).collect();
        let Some((_, earlier)) = filled.split_last() else { return Self::free(0.0) };
        let rows: f64 = filled.iter().map(|(rows, _)| *rows as f64).sum();
        let mean = |of: fn(&Self) -> f64| {
            filled.iter().map(|(weight, cost)| *weight as f64 * of(cost)).sum::<f64>() / rows
        };
        let mut peak = Peak::default();
        filled
            .iter()
            .for_each(|(rows, cost)| peak.add(*rows, *rows as f64 * cost.row_bytes * cost.peak));
        let block_rows = (mean(|cost| cost.block_rows as f64).round() as u64).max(1);
        Self {
            row_bytes: mean(|cost| cost.row_bytes),
            buffered_bytes: mean(|cost| cost.buffered_bytes),
            halo_bytes: mean(|cost| cost.halo_bytes),
            peak: peak.over(mean(|cost| cost.row_bytes)),
            decoded_bytes: filled.iter().map(|(_, cost)| cost.decoded_bytes).sum(),
            lookup_bytes: filled.iter().map(|(_, cost)| cost.lookup_bytes).sum(),
            block_rows,
            band_bytes: mean(|cost| cost.band_bytes),
            is_scattered: false,
            parts: filled.iter().map(|(_, cost)| cost.parts).sum(),
            dictionaries: Dictionaries {
                count: filled.iter().map(|(_, cost)| cost.dictionaries.count).sum(),
                bytes: filled.iter().map(|(_, cost)| cost.dictionaries.bytes).sum(),
                row_share: mean(|cost| cost.dictionaries.row_share),
            },
            unpacked_block_rows: filled
                .iter()
                .any(|(_, cost)| cost.unpacked_block_rows.is_some())
                .then(|| (mean(|cost| cost.unpacked().block_rows as f64).round() as u64).max(1)),
            encoded: filled.iter().any(|(_, cost)| cost.encoded),
            aligned: filled.iter().all(|(_, cost)| cost.aligned && cost.block_rows == block_rows)
                && earlier.iter().all(|(rows, _)| rows % block_rows == 0),
        }
    }
}
