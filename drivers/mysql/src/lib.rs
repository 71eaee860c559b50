//! Part of the sql workspace.
