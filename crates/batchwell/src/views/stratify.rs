//! Splits that give each part its share of each class. Which rows a seed gives to each part never changes.

use std::{cmp::Reverse, collections::HashMap};

use batchwell_column::{Result, check_room, ensure, text};
use batchwell_order::{Key, Permutation, push_run};
use batchwell_store::check_interrupt;

use super::{SplitOptions, split::Runs};
use crate::{Dataset, dataset::Groups};

/// What dealing takes for each row.
const ROW_BYTES: usize = 96;

/// The class that most rows of each group have. Of equals, it is the one that appears first.
fn commonest(groups: &Groups, classes: &Groups) -> Vec<usize> {
    let mut counts = HashMap::<[usize; 2], u64>::new();
    groups.overlaps(classes).for_each(|(rows, pair)| *counts.entry(pair).or_default() += rows);
    let mut best = vec![(0, Reverse(0)); groups.sizes.len()];
    for ([group, class], rows) in counts {
        best[group] = best[group].max((rows, Reverse(class)));
    }
    best.into_iter().map(|(_, Reverse(class))| class).collect()
}

/// The part of each group. The groups are lined up class by class, and each goes to the part that
/// is furthest behind its share.
fn deal(sizes: &[u64], class_of: &[usize], ends: &[u64], key: Key) -> Result<Vec<usize>> {
    let mut line: Vec<u64> = (0..sizes.len() as u64).collect();
    Permutation::new(line.len() as u64, key.with(0)).apply(&mut line);
    line.sort_by_cached_key(|&group| key.with(1).with(class_of[group as usize] as u64).bits());
    let starts = [0].iter().chain(ends);
    let wanted: Vec<i128> =
        ends.iter().zip(starts).map(|(end, start)| (end - start).into()).collect();
    // How far each part is behind, in rows times the number of all rows.
    let (total, mut behind) = (wanted.iter().sum::<i128>(), vec![0; wanted.len()]);
    let mut part_of = vec![0; sizes.len()];
    for some in line.chunks(1 << 16) {
        check_interrupt()?;
        for &group in some {
            let size = i128::from(sizes[group as usize]);
            behind.iter_mut().zip(&wanted).for_each(|(behind, wanted)| *behind += wanted * size);
            let part = (0..wanted.len()).min_by_key(|&part| -behind[part]).unwrap_or(0);
            (behind[part], part_of[group as usize]) = (behind[part] - total * size, part);
        }
    }
    Ok(part_of)
}

impl Dataset {
    pub(super) fn deal_classes(&self, options: &SplitOptions, ends: &[u64]) -> Result<Vec<Runs>> {
        let SplitOptions { seed, by, shuffle, stratify } = options;
        ensure!(
            *shuffle,
            Value,
            suggest = ["stratify", "shuffle"],
            "stratify= shuffles, so leave shuffle=False out"
        );
        check_room((self.len() as usize).saturating_mul(ROW_BYTES))?;
        let (classes, rows) = (self.combinations(stratify)?, self.len());
        ensure!(
            classes.sizes.len() as u64 <= (rows / 2).max(10),
            Value,
            suggest = ["stratify"],
            "stratify= needs classes, and {} has {} distinct values in {rows} rows; put amounts into bins first",
            text::names(stratify),
            classes.sizes.len()
        );
        let groups = match by {
            Some(name) => self.groups(name)?,
            None => (0..rows as usize).fold(Groups::default(), |mut each, row| {
                each.push(row, 1);
                each
            }),
        };
        let class_of = match by {
            Some(_) => commonest(&groups, &classes),
            None => groups.overlaps(&classes).map(|(_, [_, class])| class).collect(),
        };
        let part_of = deal(&groups.sizes, &class_of, ends, Key::new(*seed, "stratify"))?;
        let mut parts = vec![Runs::new(); ends.len()];
        for (rows, group) in groups.runs {
            push_run(&mut parts[part_of[group]], rows);
        }
        let bounds = [0].iter().chain(ends).zip(ends);
        ensure!(
            bounds.zip(&parts).all(|((start, end), part)| start == end || !part.is_empty()),
            Value,
            "{} has {} distinct values, too few to give each part its share; split by another column",
            text::names(by),
            groups.sizes.len()
        );
        Ok(parts)
    }
}
