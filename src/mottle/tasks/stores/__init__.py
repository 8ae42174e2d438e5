"""Files of feature rows: npz, CSV and Parquet."""
