//! Agents of one deployment at the gate of another.
