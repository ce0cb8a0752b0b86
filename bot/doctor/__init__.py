"""What `flopgate doctor` looks at."""
