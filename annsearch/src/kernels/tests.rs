//! Every SIMD kernel that this CPU runs, against the scalar one.
