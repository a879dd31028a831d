"""File formats, frames and type inference."""
