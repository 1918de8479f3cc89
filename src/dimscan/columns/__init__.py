"""The kinds of column, each with its transform, its scale and its loss."""
