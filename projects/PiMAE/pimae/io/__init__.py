"""One reader per file format, and the camera model. Nothing here imports torch."""
