//! What the compiler knows about pictures and sound, and the steps that it leaves to a decoder.

use batchwell_column::{Field, Result, ensure, media::PictureLayout};
use batchwell_pictures::{Size, Step};

use crate::{
    Op,
    ops::{Draw, Picture, Random, Structure},
    record::{Node, Record, Table},
};

/// What the numbers of a value stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contents {
    /// The layout, if they are pictures.
    pub picture: Option<PictureLayout>,
    /// The sample rate, if they are sound.
    pub rate: Option<u32>,
}

impl Contents {
    /// What a column holds.
    pub fn of(field: &Field) -> Self {
        Self { picture: field.picture, rate: field.rate }
    }
}

/// The first steps of a plan on one input, each with the stream of its draws.
pub type Decoding = Vec<(Step, u64)>;

/// The operation on pictures that a flip or a crop with default axes stands for.
fn on_pictures(random: &Random) -> Result<Option<Picture>> {
    let step = match &random.draw {
        Draw::FlipLast => Step::RandomHorizontalFlip(0.5),
        &Draw::CropLast { ref size, padding } => {
            ensure!(size.len() <= 2, Value, "random_crop of pictures takes a height and a width");
            let (Some(&height), Some(&width)) = (size.first(), size.last()) else {
                return Ok(None);
            };
            Step::RandomCrop { size: Size::new(height, width), padding }
        }
        _ => return Ok(None),
    };
    Ok(Some(Picture::new(step, random.stream)))
}

impl Record {
    /// Tells each operation what its operands hold, given that for each input. The result has the
    /// contents of each node.
    pub(crate) fn trace_contents(&mut self, inputs: &[Contents]) -> Result<Vec<Contents>> {
        let mut known: Vec<Contents> = Vec::with_capacity(self.nodes.len());
        for node in &mut self.nodes {
            let (op, operands) = match node {
                Node::Apply(op, operands) => (op, operands),
                Node::Load(table, slot) => {
                    let own = inputs.get(*slot).filter(|_| *table == Table::Inputs);
                    known.push(own.copied().unwrap_or_default());
                    continue;
                }
            };
            let first = operands.first().map(|&at| known[at]).unwrap_or_default();
            if let (Op::Random(random), Some(_)) = (&*op, first.picture)
                && let Some(picture) = on_pictures(random)?
            {
                *op = picture.into();
            }
            let pictures = |layout| Contents { picture: Some(layout), rate: None };
            known.push(match op {
                Op::Picture(picture) => {
                    picture.layout = first.picture.unwrap_or_default();
                    pictures(picture.layout_after())
                }
                Op::Mix(mix) => {
                    mix.layout = first.picture.unwrap_or_default();
                    if operands.len() == 1 { pictures(mix.layout) } else { Contents::default() }
                }
                Op::Sound(sound) => {
                    let wanted = sound.log_mel.rate;
                    ensure!(
                        first.rate.is_none_or(|rate| rate == wanted),
                        Value,
                        suggest = ["rate"], "log_mel expects {wanted} Hz, and the sound has {} Hz; open it with bw.Audio(rate={wanted}), or pass its rate",
                        first.rate.unwrap_or(wanted)
                    );
                    Contents::default()
                }
                Op::Function(_) | Op::Random(_) | Op::Structure(Structure::Cast(_) | Structure::StopGradient) => {
                    let mut all = operands.iter().map(|&at| known[at]);
                    all.find(|own| *own != Contents::default()).unwrap_or_default()
                }
                _ => Contents::default(),
            });
        }
        Ok(known)
    }

    /// The step of an operation on pictures, if nothing that is fed to the plan decides it.
    fn fixed_step(&self, node: usize) -> Option<(Step, u64)> {
        let Node::Apply(Op::Picture(picture), operands) = &self.nodes[node] else { return None };
        let Some(&chance) = operands.get(1) else {
            return Some((picture.step.clone(), picture.stream));
        };
        let Node::Load(Table::Constants, slot) = self.nodes[chance] else { return None };
        let chance = self.tables[Table::Constants as usize].get(slot).ok()?.data.number().ok();
        let chance = chance.filter(|chance| (0.0..=1.0).contains(chance))?;
        let step = match picture.step {
            Step::RandomVerticalFlip(_) => Step::RandomVerticalFlip(chance),
            _ => Step::RandomHorizontalFlip(chance),
        };
        Some((step, picture.stream))
    }

    /// Takes out the chain of operations on pictures that is the only use of an input. The input
    /// must then be fed with the result of that chain.
    pub(crate) fn take_decoding(&mut self, slot: usize, roots: &[usize]) -> Decoding {
        let (needed, mut steps) = (self.needed(roots), Vec::new());
        let mut last = self.tables[Table::Inputs as usize].nodes()[slot];
        while !roots.contains(&last) {
            let uses = |&at: &usize| needed[at] && self.nodes[at].operands().contains(&last);
            let [user] = (0..self.nodes.len()).filter(uses).collect::<Vec<_>>()[..] else { break };
            let Some(step) = self.fixed_step(user) else { break };
            steps.push(step);
            self.nodes[user] = Node::Apply(Structure::StopGradient.into(), vec![last]);
            last = user;
        }
        steps
    }
}
