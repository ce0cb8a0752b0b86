"""The commands; the one layer that wires everything together."""
