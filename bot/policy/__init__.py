"""The rules: which jobs run, who may ask for what, and the verdict. Pure."""
