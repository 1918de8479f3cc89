"""A finished run as sentences, tables, figures and a page, from its stored results alone."""
