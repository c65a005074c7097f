//! State that is made anew in a forked child, where its locks may be held by threads that are gone.
#![allow(unsafe_code)]

use std::{
    marker::PhantomData,
    process, ptr,
    sync::atomic::{AtomicPtr, Ordering},
};

/// A value that each process makes for itself. A child leaks its parent's, and never touches it.
pub struct PerProcess<T> {
    slot: AtomicPtr<(u32, T)>,
    owns: PhantomData<Box<T>>,
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self { slot: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }
}

impl<T: Send + Sync> PerProcess<T> {
    /// This process's value.
    pub fn get_or(&self, make: impl Fn() -> T) -> &T {
        let process = process::id();
        loop {
            let seen = self.slot.load(Ordering::Acquire);
            // SAFETY: a pointer that reached the slot is freed only by `drop`, which needs `&mut`.
            if let Some((_, value)) = unsafe { seen.as_ref() }.filter(|(of, _)| *of == process) {
                return value;
            }
            let made = Box::into_raw(Box::new((process, make())));
            if self.slot.compare_exchange(seen, made, Ordering::AcqRel, Ordering::Acquire).is_err()
            {
                // SAFETY: `made` came from a box just now, and no other thread has seen it.
                drop(unsafe { Box::from_raw(made) });
            }
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let slot = *self.slot.get_mut();
        // SAFETY: the slot is null or came from a box, and nothing borrows from `self` any more.
        if unsafe { slot.as_ref() }.is_some_and(|(of, _)| *of == process::id()) {
            // SAFETY: as above.
            drop(unsafe { Box::from_raw(slot) });
        }
    }
}
