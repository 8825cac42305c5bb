//! The scheduler under random outcomes, cancels and restarts.
