"""The fault run with Actions jobs, which GitHub's own runner program runs."""
