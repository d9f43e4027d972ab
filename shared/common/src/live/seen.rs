//! Signatures that the gate has seen, so that none passes twice.
