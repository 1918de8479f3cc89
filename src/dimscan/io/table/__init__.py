"""Tables: text files, Parquet and data frames."""
