"""The web book and its slides, which `mha-course export` writes."""
