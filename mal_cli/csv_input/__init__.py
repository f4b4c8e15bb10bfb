"""Reading tables of numbers from CSV files of any dialect, and from arrays and DataFrames."""
