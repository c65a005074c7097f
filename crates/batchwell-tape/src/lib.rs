//! A tape of operations that is recorded once, and then run, differentiated and trained on.
//!
//! ```
//! use batchwell_tape::{Function, Optimizer, Run, Tape, Tensor, Trainer};
//!
//! let mut tape = Tape::new();
//! let (x, w) = (tape.input("x", None)?, tape.parameter("w", Tensor::of(&[], &[0f32])?)?);
//! let guess = tape.record(Function::Multiply, &[x, w])?;
//! let y = tape.input("y", None)?;
//! let loss = tape.record(batchwell_tape::ops::Loss::SquaredError, &[guess, y])?;
//! let plan = tape.compile(&[("loss", loss)])?;
//!
//! let feeds = plan.feeds([("x", Tensor::of(&[2], &[1f32, 2.0])?), ("y", Tensor::of(&[2], &[3f32, 6.0])?)])?;
//! let mut trainer = Trainer::new(&plan, "loss", Optimizer::sgd(0.1), 1)?;
//! for _ in 0..30 {
//!     trainer.step(&feeds, &Run::default(), 1.0)?;
//! }
//! assert!(trainer.plan().run(&feeds, &Run::default())?[0].data.number()? < 1e-6);
//! # Ok::<(), batchwell_column::Error>(())
//! ```

mod fused;
mod gradient;
mod kernels;
mod lanes;
mod media;
pub mod ops;
mod optimizer;
mod plan;
mod program;
mod record;
mod run;
mod slots;
mod tape;
mod tensor;
mod trainer;
mod value;
mod view;
mod weights;

pub use media::{Contents, Decoding};
pub use ops::{Function, Op};
pub use optimizer::{Method, Optimizer};
pub use plan::Plan;
pub use run::Run;
pub use slots::Slots;
pub use tape::{Tape, Var};
pub use tensor::Tensor;
pub use trainer::Trainer;
pub use value::Value;
pub use weights::Weights;
