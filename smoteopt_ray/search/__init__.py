"""The one generation loop, its objectives and its checkpoints."""
