//! The engine's tests. They are one program, since linking each takes seconds.
#![cfg(test)]

mod blocks;
mod pipeline;
mod stage;
