"""Published detectors to compare with, a file each."""
