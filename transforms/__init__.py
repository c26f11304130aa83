"""Text to numbers: reading files, labels, encodings, augmentation and records."""
