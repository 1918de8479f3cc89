"""Files and objects to blocks of rows, and back."""
