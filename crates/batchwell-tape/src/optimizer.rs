//! Rules that turn gradients into steps. They are PyTorch's.

use batchwell_column::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{Tensor, tensor::with_float};

/// How a step follows from the gradients.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs)]
pub enum Method {
    Sgd {
        momentum: f64,
        nesterov: bool,
    },
    /// With `is_decoupled`, weight decay shrinks the weights directly, as in AdamW.
    Adam {
        betas: [f64; 2],
        eps: f64,
        is_decoupled: bool,
    },
}

/// A method with its rate. Checkpoints hold it as JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Optimizer {
    /// The method.
    pub method: Method,
    /// The learning rate.
    pub lr: f64,
    /// How strongly weights are pulled to zero.
    pub weight_decay: f64,
}

impl Optimizer {
    /// Plain gradient descent.
    pub fn sgd(lr: f64) -> Self {
        Self { method: Method::Sgd { momentum: 0.0, nesterov: false }, lr, weight_decay: 0.0 }
    }

    /// Adam with its usual constants.
    pub fn adam(lr: f64, weight_decay: f64) -> Self {
        Self {
            method: Method::Adam { betas: [0.9, 0.999], eps: 1e-8, is_decoupled: false },
            lr,
            weight_decay,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (fractions, eps) = match self.method {
            Method::Sgd { momentum, .. } => ([momentum; 2], 0.0),
            Method::Adam { betas, eps, .. } => (betas, eps),
        };
        ensure!(
            fractions.iter().all(|part| (0.0..1.0).contains(part)),
            Value,
            "momentum and betas must be at least 0 and below 1"
        );
        let are_sizes = [self.lr, self.weight_decay, eps]
            .iter()
            .all(|size| (0.0..f64::INFINITY).contains(size));
        ensure!(are_sizes, Value, "lr, weight_decay and eps must be finite, and at least 0");
        Ok(())
    }

    /// Makes the `step`th step, from 1, at `scale` times the rate.
    pub(crate) fn update(
        &self,
        weights: &mut Tensor,
        gradient: &Tensor,
        [first, second]: &mut [Tensor; 2],
        step: u64,
        scale: f64,
    ) {
        with_float!(weights.dtype, T => {
            let (lr, decay) = (self.lr * scale, self.weight_decay);
            let all = weights.values_mut::<T>().iter_mut().zip(gradient.values::<T>()).zip(first.values_mut::<T>());
            // A moment that fades would turn subnormal, and then slow every step down.
            let flushed = |moment: T| if moment.abs() < T::MIN_POSITIVE * 1024.0 { 0.0 } else { moment };
            match self.method {
                Method::Sgd { momentum, nesterov } => {
                    let (lr, decay, momentum) = (lr as T, decay as T, momentum as T);
                    for ((weight, gradient), velocity) in all {
                        let gradient = gradient + decay * *weight;
                        *velocity = flushed(momentum * *velocity + gradient);
                        *weight -= lr * if nesterov { gradient + momentum * *velocity } else { *velocity };
                    }
                }
                Method::Adam { betas, eps, is_decoupled } => {
                    let [bias, square_bias] = betas.map(|beta| 1.0 - libm::pow(beta, step as f64));
                    let (kept, decay) = if is_decoupled { ((1.0 - lr * decay) as T, 0.0) } else { (1.0, decay as T) };
                    let (rate, unbias, eps, [new, new_square]) = ((lr / bias) as T, square_bias.sqrt().recip() as T, eps as T, betas.map(|beta| (1.0 - beta) as T));
                    for (((weight, gradient), mean), square) in all.zip(second.values_mut::<T>()) {
                        let gradient = gradient + decay * *weight;
                        *mean = flushed(*mean + new * (gradient - *mean));
                        *square = flushed(*square + new_square * (gradient * gradient - *square));
                        *weight = flushed(kept * *weight - rate * *mean / (square.sqrt() * unbias + eps));
                    }
                }
            }
        });
    }
}
