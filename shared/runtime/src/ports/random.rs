//! Randomness, passed in so that the simulation can seed it.

pub trait Random: Send + Sync {
    fn bits(&self) -> u128;
}

impl dyn Random {
    /// A fast generator, for choices that need not be unique.
    pub fn generator(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.bits() as u64)
    }
}

/// The kernel's randomness: tickets must not collide, even between cloned sandboxes.
pub struct SystemRandom;

impl Random for SystemRandom {
    fn bits(&self) -> u128 {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the operating system provides randomness");
        u128::from_be_bytes(bytes)
    }
}
