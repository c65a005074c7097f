//! The features of sampled nodes and edges, with the rows that are wanted most held in memory.

use async_lock::OnceCell;
use batchwell_column::{Column, Field, Result, Span, interleave, text};
use batchwell_engine::{Context, Cost, Picks, Wanted, read_columns};
use batchwell_graph::Adjacency;
use batchwell_store::PerProcess;

use crate::Dataset;

/// Rows are loaded ahead only if an epoch wants at least one in this many.
const WORTH_HOLDING: f64 = 8.0;
/// The entries that are looked at to find the most wanted nodes.
const MOST_VOTES: u64 = 1 << 24;

/// Some rows, as a bit for each, with a count of those before each word.
struct Chosen(Vec<(u64, u64)>);

impl Chosen {
    /// The `count` nodes that lists name most often. Of equals the first are taken, which are read together.
    fn most_wanted(lists: &[&Adjacency], rows: u64, count: u64) -> Self {
        let mut votes = vec![0u8; rows as usize];
        for node in lists.iter().flat_map(|lists| lists.some_neighbours(MOST_VOTES.min(8 * rows))) {
            votes[node as usize] = votes[node as usize].saturating_add(1);
        }
        let (mut room, mut left) = ([0; 256], count);
        votes.iter().for_each(|&votes| room[votes as usize] += 1);
        for nodes in room.iter_mut().rev() {
            *nodes = left.min(*nodes);
            left -= *nodes;
        }
        let mut before = 0;
        let word = |votes: &[u8]| {
            let mut bits = 0u64;
            for (bit, &votes) in votes.iter().enumerate() {
                let taken = u64::from(room[votes as usize] > 0);
                (room[votes as usize], bits) = (room[votes as usize] - taken, bits | taken << bit);
            }
            before += u64::from(bits.count_ones());
            (bits, before - u64::from(bits.count_ones()))
        };
        Self(votes.chunks(64).map(word).collect())
    }

    /// The place of `row` among the chosen.
    #[inline]
    fn place(&self, row: u64) -> Option<usize> {
        let (bits, before) = self.0[row as usize / 64];
        let upto = bits << (63 - row % 64);
        (upto >> 63 == 1).then(|| (before + u64::from(upto.count_ones()) - 1) as usize)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Holding {
    Nothing,
    Chosen,
    All,
}

/// One dataset of features, as a loader reads it.
pub(super) struct Features {
    dataset: Dataset,
    /// As they are named in a batch.
    pub(super) fields: Vec<Field>,
    costs: Vec<Cost>,
    holdings: Vec<Holding>,
    chosen: Chosen,
    /// The rows that a batch is expected to have.
    batch_rows: f64,
    /// Those of each column that are held, from the first batch on.
    held: PerProcess<OnceCell<Vec<Option<Column>>>>,
}

impl Features {
    pub(super) fn new(dataset: &Dataset, prefix: &str, batch_rows: f64) -> Self {
        let fields: Vec<Field> = dataset
            .reader()
            .fields()
            .iter()
            .map(|field| field.renamed(format!("{prefix}{}", field.name)))
            .collect();
        let costs = (0..fields.len()).map(|column| dataset.reader().cost(column)).collect();
        let (holdings, chosen, held) =
            (vec![Holding::Nothing; fields.len()], Chosen(Vec::new()), PerProcess::default());
        Self { dataset: dataset.clone(), fields, costs, holdings, chosen, batch_rows, held }
    }

    pub(super) fn batch_bytes(&self) -> f64 {
        self.batch_rows * self.costs.iter().map(|cost| cost.row_bytes).sum::<f64>()
    }

    /// The columns that cost reads, and are not held yet.
    fn unheld(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.costs.len()).filter(|&column| {
            self.costs[column].decoded_bytes > 0.0 && self.holdings[column] == Holding::Nothing
        })
    }

    /// Decides what each of `all` holds within `room`, and gives the bytes of that. With each come the
    /// lists that lead to its rows. Whole columns go first, from the smallest up.
    pub(super) fn share(mut all: Vec<(&mut Self, Vec<&Adjacency>)>, steps: u64, room: f64) -> f64 {
        all.retain(|(own, _)| {
            own.batch_rows * steps as f64 * WORTH_HOLDING >= own.dataset.len() as f64
        });
        let bytes =
            |own: &Self, column: usize| own.costs[column].row_bytes * own.dataset.len() as f64;
        let mut columns: Vec<(f64, usize, usize)> = Vec::new();
        for (nth, (own, _)) in all.iter().enumerate() {
            columns.extend(own.unheld().map(|column| (bytes(own, column), nth, column)));
        }
        columns.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut used, mut wanting) = (0.0, 0.0);
        for (bytes, nth, column) in columns {
            let (own, lists) = &mut all[nth];
            if used + bytes <= room {
                (used, own.holdings[column]) = (used + bytes, Holding::All);
            } else if !lists.is_empty()
                && (own.costs[column].block_rows == 1 || !own.costs[column].encoded)
            {
                // Where rows share compressed blocks, the other rows would have those decoded anyway.
                (wanting, own.holdings[column]) = (wanting + bytes, Holding::Chosen);
            }
        }
        for (own, lists) in
            all.iter_mut().filter(|(own, _)| own.holdings.contains(&Holding::Chosen))
        {
            let rows = own.dataset.len();
            own.chosen =
                Chosen::most_wanted(lists, rows, (rows as f64 * (room - used) / wanting) as u64);
        }
        if wanting > 0.0 { room } else { used }
    }

    /// A warning, if compressed blocks will be decoded over and over, with `cache_bytes` to keep them.
    pub(super) fn warning(&self, cache_bytes: f64) -> Option<String> {
        let is_wasteful =
            |cost: &Cost| cost.encoded && cost.block_rows >= 4 && cost.decoded_bytes > cache_bytes;
        let column = self.unheld().find(|&column| is_wasteful(&self.costs[column]))?;
        let Cost { block_rows, decoded_bytes, .. } = self.costs[column];
        Some(format!(
            "the features {:?} take {}, which does not fit, and {block_rows} rows are decoded for each one that is sampled; memory_bytes={} would hold them, and uncompressed rows can be read alone",
            self.fields[column].name,
            text::bytes(decoded_bytes as u64),
            (2 * decoded_bytes as u64).next_power_of_two()
        ))
    }

    async fn read(
        &self,
        picks: &Picks,
        holding: Holding,
        cx: &Context,
    ) -> Result<std::vec::IntoIter<Column>> {
        let columns = (0..self.costs.len()).filter(|&column| self.holdings[column] == holding);
        let wanted = columns.map(|column| Wanted {
            column,
            keep: holding == Holding::Nothing && self.costs[column].encoded,
        });
        Ok(read_columns(&**self.dataset.reader(), picks, &wanted.collect::<Vec<_>>(), cx)
            .await?
            .into_iter())
    }

    async fn load(&self, cx: &Context) -> Result<Vec<Option<Column>>> {
        let rows = if self.chosen.0.is_empty() { 0..0 } else { 0..self.dataset.len() };
        let chosen = Picks::from_runs(
            rows.filter(|&row| self.chosen.place(row).is_some()).map(|row| row..row + 1),
        );
        let mut chosen = self.read(&chosen, Holding::Chosen, cx).await?;
        let mut whole = self
            .read(&Picks::from_runs(std::iter::once(0..self.dataset.len())), Holding::All, cx)
            .await?;
        let column = |holding: &Holding| match holding {
            Holding::Nothing => None,
            Holding::Chosen => chosen.next(),
            Holding::All => whole.next(),
        };
        Ok(self.holdings.iter().map(column).collect())
    }

    /// These rows of each column.
    pub(super) async fn take(&self, rows: &[u64], cx: &Context) -> Result<Vec<Column>> {
        let held = self.held.get_or(OnceCell::new).get_or_try_init(|| self.load(cx)).await?;
        let (mut others, mut spans) = (Picks::default(), Vec::new());
        if self.holdings.contains(&Holding::Chosen) {
            spans.extend(rows.iter().map(|&row| match self.chosen.place(row) {
                Some(start) => Span { part: 0, start, len: 1 },
                None => {
                    others.push(row..row + 1, others.rows());
                    Span { part: 1, start: others.rows() - 1, len: 1 }
                }
            }));
        }
        let mut others = self.read(&others, Holding::Chosen, cx).await?;
        let unheld =
            Picks::from_rows(if self.holdings.contains(&Holding::Nothing) { rows } else { &[] });
        let mut unheld = self.read(&unheld, Holding::Nothing, cx).await?;
        let lost = || batchwell_column::error!(Internal, "a column of features was lost");
        let column = |((holding, held), field): ((&Holding, &Option<Column>), &Field)| {
            let mut column = match (holding, held) {
                (Holding::All, Some(all)) => all.take(rows, cx.buffers())?,
                (_, Some(chosen)) => {
                    interleave(&[chosen, &others.next().ok_or_else(lost)?], &spans, cx.buffers())?
                }
                (_, None) => unheld.next().ok_or_else(lost)?,
            };
            column.mask_marked(field).map(|()| column)
        };
        cx.gathering(|| self.holdings.iter().zip(held).zip(&self.fields).map(column).collect())
    }
}
