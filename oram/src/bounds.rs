//! Tail bounds on how many blocks are in memory.
//!
//! Every count here is of blocks that chose a leaf independently, so it is dominated by a Poisson
//! variable of the same mean, and counts of different places are negatively associated. Hence
//! their moment generating functions may be multiplied, and Chernoff's bound applied to the sum.
//! Each function below gives `ln E[exp(θ·X)]` for one kind of count `X`.

/// `-log2` of the chance that memory is over its bound at any one moment.
pub(crate) const SECURITY_BITS: u32 = 64;

/// A Poisson count.
pub(crate) fn poisson(mean: f64, theta: f64) -> f64 {
    mean * theta.exp_m1()
}

/// What a count with this `log_mgf` leaves over in a bucket: `exp(θ·max(0, x)) ≤ 1 + exp(θ·x)`.
pub(crate) fn overflow(log_mgf: f64, capacity: f64, theta: f64) -> f64 {
    let exponent = log_mgf - theta * capacity;
    exponent.max(0.0) + (-exponent.abs()).exp().ln_1p()
}

/// What a bin carries over when `mean` blocks arrive, and up to `capacity` leave, in each period.
/// That is the largest excess over the last `k` periods, which a sum over all `k` bounds.
pub(crate) fn carry(mean: f64, capacity: f64, theta: f64) -> f64 {
    let ratio = (poisson(mean, theta) - theta * capacity).exp();
    if ratio < 1.0 {
        -(-ratio).ln_1p()
    } else {
        f64::INFINITY
    }
}

/// A value that the count passes with probability below `2^-bits`. Every θ gives a valid one.
pub(crate) fn chernoff(bits: u32, log_mgf: impl Fn(f64) -> f64) -> u64 {
    let surprise = f64::from(bits) * std::f64::consts::LN_2;
    std::iter::successors(Some(2.0_f64), |theta| Some(theta * 0.75))
        .take(28)
        .map(|theta| (log_mgf(theta) + surprise) / theta)
        .fold(f64::INFINITY, f64::min)
        .ceil() as u64
}

/// The least `s` that a Poisson count of this mean passes with probability at most `chance`.
pub(crate) fn poisson_quantile(mean: f64, chance: f64) -> u32 {
    let (mut count, mut log_mass, mut tail) = (0, -mean, 1.0);
    loop {
        tail -= log_mass.exp();
        if tail <= chance {
            return count;
        }
        count += 1;
        log_mass += (mean / f64::from(count)).ln();
    }
}
