"""How often the benchmark judge is wrong, measured on recorded and on simulated noise."""
