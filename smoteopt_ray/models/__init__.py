"""Model families, one per file; feature transforms, the ensemble and its decision rule."""
